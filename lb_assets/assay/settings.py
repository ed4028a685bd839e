"""The options that several assays share. An assay declares its own in a subclass."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from lb_assets.errors import InputError


def _as_list(value: Any) -> Any:
    """`a,b` and `["a", "b"]` are the same list."""
    items = value if isinstance(value, list | tuple) else [value]
    return [part.strip() for item in items for part in str(item).split(",") if part.strip()]


def _as_length_range(text: str) -> str:
    low, _, high = (part.strip() for part in text.partition("-"))
    if not (low.isdecimal() and high.isdecimal() and int(low) <= int(high)):
        raise ValueError("give the least and the greatest length, as 160-170")
    return text


def _as_chemistry(name: Any) -> Any:
    word = re.sub(r"[\W_]|seq$", "", str(name).lower())
    return {"em": "bisulfite", "bs": "bisulfite", "wgbs": "bisulfite", "nanopore": "tags"}.get(word, word)


COMMA_SEPARATED = BeforeValidator(_as_list)
Names = Annotated[list[str], COMMA_SEPARATED]
Paths = Annotated[list[Path], COMMA_SEPARATED]
LengthRange = Annotated[str, AfterValidator(_as_length_range)]


def length_range(text: str | None, longest: int) -> tuple[int, int]:
    """The least and the greatest length of an option such as `160-170`; all lengths if it is not stated."""
    low, high = map(int, (text or f"1-{longest}").split("-"))
    return min(low, longest + 1), min(high, longest)


class AssaySettings(BaseModel):
    """The options that an assay's code is given. Each is a flag and a key of `lb.toml`. None is "not stated"."""

    reference: Path | None = Field(
        default=None, description="The genome that the reads were aligned to, as FASTA or 2bit."
    )
    min_mapq: int | None = Field(
        default=None,
        ge=0,
        le=255,
        description="The least MAPQ of both mates; by default 30, 20 for motifs and 10 for methylation.",
    )
    chemistry: Annotated[Literal["bisulfite", "taps", "tags", "none"], BeforeValidator(_as_chemistry)] | None = Field(
        default=None,
        description="How reads carry methylation: bisulfite (or EM-seq), taps, tags or none. TAPS must be stated.",
    )
    intervals: Path | None = Field(default=None, description="A BED file of intervals to measure one by one.")
    blacklist: Path | None = Field(default=None, description="A BED file of regions to leave out.")
    targets: Path | None = Field(default=None, description="A BED file of a capture panel's targets.")
    sites: Paths | None = Field(default=None, description="Lists of sites, or a folder of them: a profile for each.")
    tss: Path | None = Field(
        default=None, description="Transcription start sites, for promoter features and nearest genes."
    )
    gmt: Path | None = Field(default=None, description="Gene sets to test in all that maps to genes, as a GMT file.")
    atlas: Path | None = Field(
        default=None,
        description="A methylation atlas, in the layout of MethAtlas, UXM, CelFiE or MetDecode; or for RNA, a table of "
        "genes by cell types.",
    )
    bin_size: int | None = Field(
        default=None, ge=50_000, multiple_of=50_000, description="Bases in a copy-number bin; 1000000 by default."
    )
    fragment_lengths: LengthRange | None = Field(
        default=None, description="The lengths for enrichment and for clean_fragments, as 100-220."
    )

    def files(self, names: Iterable[str] | None = None) -> dict[Path, str]:
        """The files that the assays' options name, or only these do, each with its option.

        In a list, a folder stands for the files in it.
        """
        found: dict[Path, str] = {}
        for name in self.assay_options() if names is None else names:
            value = getattr(self, name)
            for path in (path for path in (value if isinstance(value, list) else [value]) if isinstance(path, Path)):
                members = sorted(path.glob("[!.]*")) if path.is_dir() and isinstance(value, list) else [path]
                found |= dict.fromkeys((member for member in members if member == path or member.is_file()), name)
        return found

    def require_files(self) -> None:
        for path, name in self.files().items():
            if not path.is_file():
                raise InputError(f"--{name.replace('_', '-')} {path} does not exist, or is not a file.")

    @classmethod
    def assay_options(cls) -> list[str]:
        """The names of the options that assays read."""
        return list(cls.model_fields)
