"""Numbers that stand for a missing value, such as -999, told from measurements that happen to equal them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.data import row_blocks
from lb_assets.cohort.robust import MAD_TO_SD, row_quantiles
from lb_assets.cohort.units import as_number
from lb_assets.vocabularies import vocabulary

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

CODES = np.array(vocabulary("cells")["missing_codes"], float)
_USUAL_SDS, _APART_SDS, _LARGE = 4, 8, 10
_MIN_OTHERS, _MIN_REPEATS, _MIN_LEVELS = 3, 3, 6
_MAX_CHANCE, _REPEATS_ALPHA = 0.01, 1e-5


def coded_cells(values: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows and columns of the cells that hold a code. `values` has a row a feature.

    A number is a code if it is negative where nothing else is, if it lies far outside a feature's other values, or if
    it repeats far more than chance allows. A table's code is still a measurement in a feature whose values surround it.
    """
    codes = CODES.astype(values.dtype)
    found = [np.flatnonzero(_is_any(values[rows], codes)) + rows.start * values.shape[1] for rows in row_blocks(values)]
    rows, columns = np.divmod(np.concatenate([np.empty(0, np.intp), *found]), max(values.shape[1], 1))
    cells, is_code = values[rows, columns], np.zeros(len(rows), bool)
    for code in np.unique(cells):
        own = np.flatnonzero(cells == code)
        holders, holder_of, repeats = np.unique(rows[own], return_inverse=True, return_counts=True)
        is_code[own] = _coding_rows(values, holders, repeats, code, codes)[holder_of]
    return rows[is_code], columns[is_code]


def coded_spellings(cells: Sequence[str], *, is_time: bool) -> set[str]:
    """The cells of a sheet's column that are codes. A draw can be a few days before zero, or long after the others."""
    numbers = {cell: as_number(cell) for cell in set(cells)}
    values = np.array([numbers[cell] for cell in cells])
    if not cells or np.isfinite(values).mean() < 0.8:
        return set()
    codes = set(values[coded_cells(values[None])[1]])
    if set(values) in ({0, 1, 9}, {1, 2, 9}):  # yes, no and unknown
        codes.add(9)
    if len(set(values) - codes) < 2:  # two classes
        return set()
    return {cell for cell, number in numbers.items() if number in codes and not (is_time and abs(number) < 999)}


def _coding_rows(values: Floats, holders: NDArray, repeats: NDArray, code: float, codes: Floats) -> Flags:
    """In which of the `holders`, the rows that have `code` so many times, it is no measurement."""
    if code < 0 and _is_positive_otherwise(values, code, codes):
        return np.ones(len(holders), bool)
    anywhere, as_outlier = _chance_hits(values, code, codes)
    is_repeated = special.pdtrc(repeats.sum() - 1, max(anywhere, 0.02)) < _REPEATS_ALPHA
    if not is_repeated and as_outlier >= _MAX_CHANCE:
        return np.zeros(len(holders), bool)

    others = values[holders].astype(float)
    others[_is_any(values[holders], codes[np.abs(codes) >= abs(code) / 2])] = np.nan  # they would hide this code
    count, (low, median, high) = np.isfinite(others).sum(axis=1), row_quantiles(others, [0, 0.5, 1])
    distance, spread = np.abs(code - median), MAD_TO_SD * row_quantiles(np.abs(others - median[:, None]), 0.5)
    is_apart = (np.maximum(code - high, low - code) > high - low) & (distance > _APART_SDS * spread)
    is_apart &= count >= _MIN_OTHERS
    if abs(code) < _LARGE:  # signed values can be small codes too
        is_signed_code = (is_apart | (is_repeated & (low - code > _USUAL_SDS * spread))) & (code != -1)
        return np.where(low >= 0, is_apart | (is_repeated and is_apart.any()), is_signed_code)
    is_unusual = ~(distance <= _USUAL_SDS * spread) & ((count >= _MIN_OTHERS) | (repeats >= _MIN_REPEATS))
    if not is_repeated and not is_apart.any():
        return is_unusual & (anywhere < _MAX_CHANCE)
    if not (is_apart | (count == 0) | ((low < code) & (code < high))).any():
        return is_apart  # repeats that the values lead up to are an instrument's ceiling
    is_piled = repeats >= _MIN_REPEATS
    is_piled[is_piled] = [
        times > 2 * _most_ties(row) for times, row in zip(repeats[is_piled], others[is_piled], strict=True)
    ]
    return is_unusual | is_piled


def _is_any(values: Floats, codes: Floats) -> Flags:
    """As `np.isin`, without sorting the values: few lie in the range of a code."""
    found = (values <= -1) | (values >= codes[codes > 0].min(initial=np.inf))
    if found.any():
        ordered, candidates = np.sort(codes), values[found]
        found[found] = ordered[np.minimum(np.searchsorted(ordered, candidates), len(codes) - 1)] == candidates
    return found


def _is_positive_otherwise(values: Floats, code: float, codes: Floats) -> bool:
    """Whether only codes are negative. -1 is a value among calls such as -1, 0 and 1, and in log2(count + 0.5)."""
    for rows in row_blocks(values):
        if not np.isin(values[rows][values[rows] < 0], codes).all():
            return False
    judged = values[:: values.size // 100_000 + 1]
    levels = np.unique(judged[judged >= 0])
    counts = np.exp2(levels[(levels > 0) & (levels < 3)]) - 0.5
    are_logs = len(counts) > 1 and np.allclose(counts, np.rint(counts), atol=0.03)
    return code != -1 or (len(levels) >= _MIN_LEVELS and not are_logs)


def _chance_hits(values: Floats, code: float, codes: Floats) -> tuple[float, float]:
    """How often measurements would equal the code, judged by the numbers around it: in all, and far out in a row."""
    step = 1 if code % 1 == 0 else 0.1 if round(float(code), 1) == round(float(code), 2) else 0.01
    around = adjacent = outlying = 0
    for block in (values[rows] for rows in row_blocks(values)):
        reach = max(abs(code) / 2, step)
        rows, columns = np.divmod(np.flatnonzero((block >= code - reach) & (block <= code + reach)), block.shape[1])
        near = block[rows, columns]
        kept = (np.abs(near / step - np.rint(near / step)) < 0.01) & ~np.isin(near, codes)
        rows, near = rows[kept], near[kept]
        around, adjacent = around + len(near), adjacent + int((np.abs(near - code) < 2.5 * step).sum())
        holders, holder_of = np.unique(rows, return_inverse=True)
        totals = np.nansum(np.abs(block[holders]), axis=1)[holder_of] - np.abs(near)
        outlying += int((np.abs(near) * (block.shape[1] - 1) > _USUAL_SDS * totals).sum())
    return max(around * step / abs(code), adjacent / 2), outlying * step / abs(code)


def _most_ties(row: Floats) -> int:
    """How often its commonest value occurs, other than its lowest."""
    return int(np.unique(row[np.isfinite(row)], return_counts=True)[1][1:].max(initial=1))
