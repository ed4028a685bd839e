"""What every reader of fragments produces: batches of sortable keys, and an account of the file."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

MAX_FRAGMENT_LENGTH = 1000
UNKNOWN_MAPQ = 255

# A key sorts by start, length, read 1's strand, then the lower MAPQ of the two mates.
START_SHIFT = 25
LENGTH_SHIFT = 9
STRAND_SHIFT = 8


@dataclass(frozen=True)
class FragmentBatch:
    """Fragments in any order. `contigs` indexes `names`; `umis` holds hashes, 0 for none."""

    names: list[str]
    contigs: NDArray[np.int32]
    keys: NDArray[np.int64]
    umis: NDArray[np.uint64] | None = None


class Probe(BaseModel):
    """The first bases of one aligned read, kept to test a reference against."""

    contig: str
    start: int
    bases: str


class SourceAccount(BaseModel):
    """One input file. Each of its `records` is in `removed` or went into a fragment."""

    name: str
    size: int
    checksum: str
    records: int
    records_per_fragment: int
    removed: dict[str, int]
    has_mapq: bool = True
    needs_deduplication: bool = False
    lengths: dict[str, int] = {}
    md5s: dict[str, str] = {}
    probes: list[Probe] = []
