"""The SQLite file and its records. Each transaction has a connection of its own, so threads and processes share it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from lb_agent.chat.privacy.marks import Handles
from lb_agent.skills.document import plain_text
from lb_assets.disks import is_local, lease
from lb_assets.errors import InputError, RunFailed
from lb_assets.home import lb_home
from lb_assets.stored import Stored
from lb_assets.workspace.registry import Dataset

_WAIT_SECONDS = 30
_OWNER = "conversation TEXT REFERENCES conversations ON DELETE CASCADE"
_SCHEMA = (
    "CREATE TABLE conversations (id TEXT PRIMARY KEY, title TEXT NOT NULL, created TEXT NOT NULL,"
    " updated TEXT NOT NULL, trashed TEXT, turn_count INTEGER NOT NULL, datasets TEXT NOT NULL, handles TEXT NOT NULL)",
    f"CREATE TABLE turns ({_OWNER}, number INTEGER, record TEXT NOT NULL, PRIMARY KEY (conversation, number))",
    f"CREATE TABLE memories (id INTEGER PRIMARY KEY AUTOINCREMENT, {_OWNER}, record TEXT NOT NULL)",
    f"CREATE TABLE links ({_OWNER}, source TEXT, record TEXT NOT NULL, PRIMARY KEY (conversation, source))",
    "CREATE TABLE public_datasets (id TEXT PRIMARY KEY)",
)
# The statements that bring a file from each format to the next. A new file has format 0.
_MIGRATIONS = (_SCHEMA, ("ALTER TABLE conversations ADD COLUMN allows_runs INTEGER NOT NULL DEFAULT 0",))
FORMAT_VERSION = len(_MIGRATIONS)
# The journal is SQLite's default, the rollback journal: WAL is unsafe on NFS, where cluster homes often are.
_SETTINGS = "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY"


def database_file() -> Path:
    """The file, which only its owner can read, whatever `LB_HOME` allows. Its journal gets the same permissions."""
    path = lb_home() / "memory.sqlite"
    if not path.exists():
        path.touch(mode=0o600)
    elif path.stat().st_mode & 0o077:
        path.chmod(0o600)
    return path


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    """All of the block's changes, or none.

    SQLite's locks may not reach other hosts. So a shared file is opened only under a lease, and closed before that
    ends, which is when NFS shows one host what another has written.
    """
    path = database_file()
    try:
        with (
            nullcontext() if is_local(path) else lease(path),
            closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as database,
            database,
        ):
            database.row_factory = sqlite3.Row
            database.executescript(f"{_SETTINGS}; BEGIN IMMEDIATE")
            _require_format(database, path)
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise InputError(f"{path} is damaged. Restore it from a backup, or move it away to start anew.") from None
        raise RunFailed(f"{path} cannot be used: {error}.") from error


def _require_format(database: sqlite3.Connection, path: Path) -> None:
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if not 0 <= version <= FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this Plasmagraph reads {FORMAT_VERSION}. Upgrade it.")
    for reached, statements in enumerate(_MIGRATIONS[version:], version + 1):
        for statement in (*statements, f"PRAGMA user_version = {reached}"):
            database.execute(statement)


def now() -> datetime:
    return datetime.now(UTC)


def one_line(text: str) -> str:
    return " ".join(plain_text(text.encode(errors="replace").decode()).split())


class ConversationInfo(BaseModel):
    """A line of the history. A task is a conversation: the two words mean the same."""

    id: str
    title: str = ""
    created: datetime = Field(default_factory=now)
    updated: datetime = Field(default_factory=now)
    trashed: datetime | None = None
    turn_count: int = 0
    allows_runs: bool = Field(default=False, description="Whether its analyses run without being proposed first.")

    @property
    def folder(self) -> Path:
        """The only files that it owns, for `ToolContext.out`."""
        return lb_home() / "conversations" / self.id


class Conversation(ConversationInfo):
    """Give `datasets` to its `ToolContext` and `handles` to its `Gateway`; `save_turn` stores them as they then are."""

    datasets: list[Dataset] = []
    handles: Handles = Field(default_factory=Handles)


class Memory(Stored):
    """A preference holds in every conversation, and a note belongs to one. A newer one of its `key` supersedes it.

    One that is `local_only` is shown to no model but one that the user has declared local. One that a model
    proposed has a skill `draft`, and holds only while that is accepted.
    """

    id: int = 0
    kind: Literal["preference", "note"]
    conversation: str | None = None
    key: str
    text: str
    local_only: bool
    draft: str | None = None
    created: datetime = Field(default_factory=now)
    superseded: bool = False

    @property
    def line(self) -> str:
        return self.text if self.key == self.text else f"{self.key}: {self.text}"


class Link(Stored):
    """A conversation may read the task `source`. `results` keys each dataset's results as they were when linked."""

    source: str
    created: datetime = Field(default_factory=now)
    results: dict[str, str | None] = {}


def declare_public(dataset: Dataset, is_public: bool = True) -> None:
    """Record the user's word that a dataset is public. It is no option, which a file or a model could set.

    Each analysis is declared by itself, as it may use private files from elsewhere. When a folder's unnamed analysis
    becomes private again, so do its named ones.
    """
    with transaction() as database:
        database.execute("DELETE FROM public_datasets WHERE id = ?", [dataset.id])
        if not (is_public or dataset.name):
            database.execute("DELETE FROM public_datasets WHERE id GLOB ?", [f"{dataset.id}-*"])
        if is_public:
            database.execute("INSERT INTO public_datasets VALUES (?)", [dataset.id])


def public_datasets() -> list[str]:
    """The IDs of the datasets that the user has declared public."""
    with transaction() as database:
        return [row["id"] for row in database.execute("SELECT id FROM public_datasets ORDER BY id")]
