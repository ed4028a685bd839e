"""A skill's files: `SKILL.md`, the text files beside it, and the drafts and accepted hunks that overlay them."""

import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path
from typing import Literal

import yaml
from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError, computed_field

from lb_assets.errors import InputError
from lb_assets.home import lb_home
from lb_assets.stored import Stored
from lb_assets.validation import broken_rule

SKILL_FILE = "SKILL.md"
KB = 1024
MAX_DOCUMENT_BYTES = 20 * KB
MAX_REFERENCE_BYTES = 32 * KB
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_CONTROL_CHARACTERS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_CREDENTIAL = re.compile(r"\b(sk-[\w-]{24,}|gh[pousr]_\w{30,}|AKIA[A-Z0-9]{16})\b|-----BEGIN [A-Z ]*PRIVATE KEY")


class FrontMatter(BaseModel):
    """Other keys, `allowed-tools` among them, are not read."""

    name: str = Field(max_length=64, pattern=r"^[\p{Ll}\p{Lo}\p{Lm}\p{N}]+(-[\p{Ll}\p{Lo}\p{Lm}\p{N}]+)*$")
    description: str = Field(min_length=1, max_length=1024)
    metadata: dict[str, str] = {}


def plain_text(text: str) -> str:
    """Unix line ends, and nothing that a terminal would act on."""
    return _CONTROL_CHARACTERS.sub("", "\n".join(text.splitlines()) + "\n")


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def require_size(size: int, limit: int, what: object) -> None:
    if size > limit:
        raise InputError(f"{what} takes {size:,} bytes; the limit is {limit:,}.")


def refuse_credentials(text: str) -> None:
    if _CREDENTIAL.search(text):
        raise InputError("The text holds what looks like an access key. Credentials never belong in a skill.")


def read_text(path: Path, limit: int) -> str:
    from lb_assets.formats.tables.table_cells import decode_text

    require_size(path.stat().st_size, limit, path)
    text = decode_text(path.read_bytes(), str(path))
    if "\0" in text:
        raise InputError(f"{path} is not text.")
    return plain_text(text)


def file_inside(folder: Path, name: str) -> Path:
    """A file of a package. Links are followed before it is judged."""
    try:
        path = (folder / name).resolve()
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{name!r} is not a usable path: {error}.") from error
    if not path.is_relative_to(folder.resolve()):
        raise InputError(f"{name} leads outside the skill's folder, {folder}.")
    if not path.is_file():
        raise InputError(f"{folder} has no file {name}.")
    return path


def split_document(text: str) -> tuple[str, str]:
    """The front matter with its fences, empty if there is none, and the instructions."""
    match = _FRONT_MATTER.match(text)
    return (match[0], text[match.end() :]) if match else ("", text)


def parse_front_matter(text: str, source: object) -> FrontMatter:
    if not (match := _FRONT_MATTER.match(text)):
        raise InputError(f"{source} does not open with front matter between two lines of ---.")
    try:
        return FrontMatter.model_validate(_load_yaml(match[1]))
    except yaml.MarkedYAMLError as error:
        line = text.count("\n", 0, match.start(1)) + 1 + (error.problem_mark.line if error.problem_mark else 0)
        raise InputError(f"{source}, line {line}: {error.problem}. Quote a value that holds a colon.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{source}: the front matter is not readable YAML.") from error
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "front matter"
        if first["type"] == "string_pattern_mismatch":
            raise InputError(f"{source}, {field}: Use lower-case letters, digits and single hyphens.") from error
        raise InputError(broken_rule(f"{source}, {field}", first)) from error


@lru_cache(maxsize=1024)
def _load_yaml(text: str) -> object:
    """Every value stays a string. Parsing is a third of the time that reading the library takes."""
    return yaml.load(text, yaml.BaseLoader)


def format_document(front: FrontMatter, instructions: str) -> str:
    head = yaml.safe_dump(front.model_dump(), sort_keys=False, allow_unicode=True, width=MAX_DOCUMENT_BYTES)
    # The format's reference reader ends the front matter at any three hyphens.
    return f"---\n{re.sub('-{3,}', '--', head)}---\n\n{instructions.strip()}\n"


def maintained_root() -> Path:
    """The folder of the maintained skills: inside the package in a wheel, and beside it in a checkout."""
    here = Path(__file__).resolve().parent
    return here / "library" if (here / "library").is_dir() else here.parents[1] / "skills"


def user_root() -> Path:
    return lb_home() / "skills"


def user_lock() -> FileLock:
    """The lock for each change to the private skills, which the command and a server share."""
    return FileLock(lb_home() / "skills.lock")


_CONTEXT_LINES = 2
HunkStatus = Literal["pending", "accepted", "rejected"]


class Hunk(BaseModel):
    """`removed`, from line `start` (0-based) of the draft's base, gives way to `added`.

    `before` and `after` are the lines around it. A hunk `conflicts` if those that it needs have changed since.
    """

    id: int
    start: int
    removed: list[str]
    added: list[str]
    before: list[str]
    after: list[str]
    status: HunkStatus = "pending"
    conflicts: bool = False

    def diff(self) -> list[str]:
        parts = ((" ", self.before), ("-", self.removed), ("+", self.added), (" ", self.after))
        return [f"{mark} {line}".rstrip() for mark, lines in parts for line in lines]


class Draft(BaseModel):
    """A proposed change to the skill `key`. `base` is the instructions that it was compared with, as lines."""

    id: str
    key: str
    reason: str
    conversation: str | None = None
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    base: list[str]
    hunks: list[Hunk]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["conflict", "pending", "accepted", "rejected", "partly_accepted"]:
        statuses = {hunk.status for hunk in self.hunks}
        if any(hunk.conflicts for hunk in self.hunks):
            return "conflict"
        if "pending" in statuses:
            return "pending"
        return statuses.pop() if len(statuses) == 1 else "partly_accepted"


class Reviews(Stored):
    """`accepted` holds draft and hunk IDs, in the order of acceptance."""

    drafts: dict[str, Draft] = {}
    accepted: list[tuple[str, int]] = []

    def overlay(self, instructions: str) -> str:
        """The instructions with each accepted hunk that still fits them. Sets `conflicts` on every hunk."""
        lines = instructions.splitlines()
        applied: dict[str, list[Hunk]] = {draft_id: [] for draft_id in self.drafts}
        for draft_id, hunk_id in self.accepted:
            draft = self.drafts[draft_id]
            hunk = draft.hunks[hunk_id - 1]
            changed = apply_hunk(hunk, draft.base, applied[draft_id], lines)
            hunk.conflicts = changed is None
            if changed is not None:
                lines = changed
                applied[draft_id].append(hunk)
        for draft in self.drafts.values():
            for hunk in (hunk for hunk in draft.hunks if hunk.status != "accepted"):
                is_open = hunk.status == "pending"
                hunk.conflicts = is_open and apply_hunk(hunk, draft.base, applied[draft.id], lines) is None
        return "".join(f"{line}\n" for line in lines)


def _reviews_path(key: str) -> Path:
    return user_root() / ".reviews" / f"{key.replace(':', '.')}.json"


def read_reviews(key: str) -> Reviews:
    path = _reviews_path(key)
    try:
        return Reviews.model_validate_json(path.read_bytes()) if path.exists() else Reviews()
    except ValidationError as error:
        raise InputError(f"{path} is damaged or from a later version, and is not used. Move it away.") from error


def write_reviews(key: str, reviews: Reviews) -> None:
    from lb_assets.formats.files import write_text

    write_text(_reviews_path(key), reviews.model_dump_json(indent=1))


def find_hunks(old: list[str], new: list[str]) -> list[Hunk]:
    changes = (code[1:] for code in SequenceMatcher(None, old, new).get_opcodes() if code[0] != "equal")
    return [
        Hunk(
            id=number,
            start=start,
            removed=old[start:end],
            added=new[new_start:new_end],
            before=old[max(start - _CONTEXT_LINES, 0) : start],
            after=old[end : end + _CONTEXT_LINES],
        )
        for number, (start, end, new_start, new_end) in enumerate(changes, 1)
    ]


def apply_hunk(hunk: Hunk, base: list[str], applied: Iterable[Hunk], current: list[str]) -> list[str] | None:
    """`current` with the hunk, or None if they conflict. `applied` are the hunks of `base` that it already has."""
    expected, start = list(base), hunk.start
    for other in sorted(applied, key=lambda other: -other.start):
        expected[other.start : other.start + len(other.removed)] = other.added
        if other.start < hunk.start:
            start += len(other.added) - len(other.removed)
    place = start if expected == current else _find_place(hunk, start, expected, current)
    return None if place is None else [*current[:place], *hunk.added, *current[place + len(hunk.removed) :]]


def _find_place(hunk: Hunk, start: int, expected: list[str], current: list[str]) -> int | None:
    blocks = SequenceMatcher(None, expected, current).get_matching_blocks()
    moved = {-1: -1, len(expected): len(current)} | {a + i: b + i for a, b, size in blocks for i in range(size)}
    if hunk.removed:
        place = moved.get(start)
        is_intact = place is not None and all(moved.get(start + i) == place + i for i in range(len(hunk.removed)))
        return place if is_intact else None
    # An insertion needs one of its neighbours. It goes after others at the same place, unless it repeats one.
    if start - 1 not in moved and start not in moved:
        return None
    previous = moved[max(line for line in moved if line < start)]
    following = moved[min(line for line in moved if line >= start)]
    if any(line.strip() and line in current[previous + 1 : following] for line in hunk.added):
        return None
    return following if start in moved else previous + 1
