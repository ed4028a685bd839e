"""The drafts of one skill, and the overlay that their accepted hunks form. One file holds both."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError, computed_field

from lb_agent.skills.hunks import Hunk, apply_hunk
from lb_agent.skills.locations import user_root
from lb_assets.errors import InputError
from lb_assets.stored import Stored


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


def reviews_path(key: str) -> Path:
    return user_root() / ".reviews" / f"{key.replace(':', '.')}.json"


def read_reviews(key: str) -> Reviews:
    path = reviews_path(key)
    try:
        return Reviews.model_validate_json(path.read_bytes()) if path.exists() else Reviews()
    except ValidationError as error:
        raise InputError(f"{path} is damaged or from a later version, and is not used. Move it away.") from error


def write_reviews(key: str, reviews: Reviews) -> None:
    from lb_assets.formats.files import write_text

    write_text(reviews_path(key), reviews.model_dump_json(indent=1))
