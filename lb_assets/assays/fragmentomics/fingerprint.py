"""The fingerprint of a sample's molecules. Two runs of one library share exact molecules; two people do not."""

import zlib
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.formats.native import kernel
from lb_assets.reads.fragment_store import Fragments, StoreIndex

FINGERPRINT_FRAGMENTS = 8192
LENGTH_BITS = 10
_POSITION_BITS = 52

_NEAR_MISSES = (-2, -1, 1, 2)
MIN_SHARED = 5


def choose(index: StoreIndex, contig: str, fragments: Fragments) -> NDArray[np.int64]:
    """The fragments whose start has the lowest hashes, as that hash followed by the length.

    None of short single-end reads: of one length, they coincide by chance between people.
    """
    total = sum(chunk.fragments for chunk in index.chunks)
    ceiling = min((FINGERPRINT_FRAGMENTS << _POSITION_BITS) // total, 1 << _POSITION_BITS) if index.has_lengths else 0
    chosen = np.empty(len(fragments.starts), np.int64)
    return chosen[: _choose(fragments.starts, fragments.lengths, zlib.crc32(contig.encode()), ceiling, chosen)].copy()


def lowest(parts: Iterable[NDArray[np.int64]]) -> NDArray[np.int64]:
    return np.unique(np.concatenate([np.empty(0, np.int64), *parts]))[: 2 * FINGERPRINT_FRAGMENTS]


@kernel
def _choose(
    starts: NDArray[np.int64], lengths: NDArray[np.int32], salt: int, ceiling: int, chosen: NDArray[np.int64]
) -> int:
    count = 0
    for row in range(len(starts)):
        mixed = np.uint64(salt << 31 | starts[row]) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        position = np.int64(mixed >> np.uint64(64 - _POSITION_BITS))
        if position < ceiling:
            chosen[count] = position << LENGTH_BITS | lengths[row]
            count += 1
    return count


def shared_molecules(fingerprints: dict[str, NDArray[np.int64]]) -> pl.DataFrame:
    """Pairs that share at least `MIN_SHARED` sampled molecules, and how many chance would give.

    Chance is measured on the same two samples: molecules with one start, and lengths 1 or 2 bp apart.
    """
    from scipy import sparse

    samples = pl.Series(list(fingerprints), dtype=pl.String)
    keys = np.concatenate(list(fingerprints.values()))
    owners = np.repeat(np.arange(len(samples)), [len(molecules) for molecules in fingerprints.values()])
    molecules, columns = np.unique(keys, return_inverse=True)
    held = sparse.csr_array((np.ones(len(keys), np.float32), (owners, columns)), (len(samples), len(molecules)))
    near = sparse.csr_array((len(samples), len(samples)), dtype=np.float32)
    for shift in _NEAR_MISSES:
        found = np.minimum(np.searchsorted(molecules, molecules + shift), len(molecules) - 1)
        present = np.flatnonzero(molecules[found] == molecules + shift)
        near += held[:, present] @ held[:, found[present]].T
    pairs = sparse.triu(held @ held.T, k=1).tocoo()
    first, second, shared = (part[pairs.data >= MIN_SHARED] for part in (pairs.row, pairs.col, pairs.data))
    expected = near[first, second] / len(_NEAR_MISSES) if len(first) else np.empty(0)
    return pl.DataFrame(
        {
            "sample_a": samples.gather(first),
            "sample_b": samples.gather(second),
            "shared": shared.astype(np.int64),
            "by_chance": expected.astype(float),
        }
    ).sort("sample_a", "sample_b")
