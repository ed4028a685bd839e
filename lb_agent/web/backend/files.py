"""Result files as they are served. They come from the origin that holds the cookie, so none may run a script."""

from pathlib import Path

from fastapi import HTTPException
from fastapi.responses import FileResponse

from lb_agent.chat.memory.store import Conversation
from lb_assets.pages.files import PAGES_FOLDER
from lb_assets.workspace.outputs import published_files
from lb_assets.workspace.registry import Dataset

REPORT_FILE = "report.html"
_OWN_FOLDERS = ("assistant/ledger", "tool_results")
_PICTURES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
_TEXTS = (".tsv", ".csv", ".seg", ".txt", ".md", ".json", ".py", ".log")
_INERT = "sandbox allow-popups allow-popups-to-escape-sandbox; script-src 'none'; connect-src 'none'; frame-src 'none'"


def result_names(dataset: Dataset) -> list[str]:
    """What we wrote. A result folder can hold other things too, such as the input of `lb demo`."""
    own = (path for folder in _OWN_FOLDERS for path in (dataset.out / folder).rglob("[!.]*") if path.is_file())
    return [*published_files(dataset), *sorted(path.relative_to(dataset.out).as_posix() for path in own)]


def result_file(dataset: Dataset, name: str) -> Path:
    """`name` is relative to the result folder."""
    path = file_inside(out := dataset.out.resolve(), name)
    is_own = any(path.is_relative_to(out / folder) for folder in _OWN_FOLDERS)
    if not (is_own or path.relative_to(out).as_posix() in published_files(dataset)):
        raise HTTPException(404, f"There is no result {name!r}.")
    return path


def session_file(session: Conversation, dataset: Dataset | None, name: str) -> Path:
    """A result of `dataset`; or by its whole path, a result of any source, an upload, or what a turn made."""
    if (path := Path(name)).is_absolute():
        if path.is_relative_to(session.folder):
            return file_inside(session.folder.resolve(), name)
        dataset = next((one for one in session.datasets if path.is_relative_to(one.out)), None)
    if not dataset:
        raise HTTPException(403, f"{name!r} is not in a result folder of this session.")
    return result_file(dataset, name)


def is_own_page(dataset: Dataset, path: Path) -> bool:
    """Whether one of the session's files is HTML that a run published: the report, or a patient's page."""
    out = dataset.out.resolve()
    if path.parent == out / PAGES_FOLDER and path.suffix == ".html":
        return f"{PAGES_FOLDER}/{path.name}" in published_files(dataset)
    return path == out / REPORT_FILE


def inert_response(path: Path, *, download: bool, is_report: bool) -> FileResponse:
    """Pictures, text and our own report are shown, in a sandbox. Anything else is only downloaded."""
    ending = path.suffix.lower()
    kind = "text/html" if is_report else "text/plain" if ending in _TEXTS else _PICTURES.get(ending)
    return FileResponse(
        path,
        media_type=kind or "application/octet-stream",
        filename=path.name,
        content_disposition_type="inline" if kind and not download else "attachment",
        headers={"content-security-policy": _INERT},
    )


def file_inside(folder: Path, name: str) -> Path:
    try:
        path = (folder / name).resolve()
    except RuntimeError:
        raise HTTPException(404, f"{name!r} is a loop of links.") from None
    if not path.is_relative_to(folder):
        raise HTTPException(403, f"{name!r} leaves the result folder.")
    if not path.is_file():
        raise HTTPException(404, f"There is no result {name!r}.")
    return path
