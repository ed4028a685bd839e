"""Four-base end motifs, each read from the fragment's end inwards, and their diversity."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from lb_assets.assays.fragmentomics.kernels import LEFT_ENDS, RIGHT_ENDS
from lb_assets.formats.twobit import BASES

MOTIFS = ["".join(letters) for letters in product("ACGT", repeat=4)]

_CODE_OF = {"".join(letters): code for code, letters in enumerate(product(BASES.decode(), repeat=4))}
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def end_motif_counts(plus_strand_codes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Counts in the order of `MOTIFS`. The right end is the reverse complement of the last bases."""
    left = plus_strand_codes[LEFT_ENDS, [_CODE_OF[motif] for motif in MOTIFS]]
    right = plus_strand_codes[RIGHT_ENDS, [_CODE_OF[motif.translate(_COMPLEMENT)[::-1]] for motif in MOTIFS]]
    return left + right


def motif_diversity(counts: NDArray[np.int64]) -> float:
    """Shannon entropy over its maximum."""
    frequencies = counts[counts > 0] / counts.sum()
    return float(-(frequencies * np.log(frequencies)).sum() / np.log(len(counts)))
