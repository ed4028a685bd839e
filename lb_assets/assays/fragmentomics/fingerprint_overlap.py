"""Which samples share exact molecules, from their fingerprints."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

_NEAR_MISSES = (-2, -1, 1, 2)
MIN_SHARED = 5


def shared_molecules(fingerprints: dict[str, NDArray[np.int64]]) -> pl.DataFrame:
    """Pairs that share at least `MIN_SHARED` sampled molecules, and how many chance would give.

    Chance is measured on the same two samples: molecules with one start, and lengths 1 or 2 bp apart.
    """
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
