"""What a matrix's values are, and how they are brought to a scale on which t-tests hold."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lb_assets.cohort.data import Matrix, row_blocks
from lb_assets.cohort.robust import distances, is_wild, pull_in, wild_distance
from lb_assets.errors import InputError
from lb_assets.study.matrix_info import Scale

Floats = NDArray[np.float64]
MIN_COUNT, MIN_TOTAL = 10, 15
_LARGE_GROUP, _SHARE_OF_LARGE_GROUP = 10, 0.7
_RATIO_TRIM, _LEVEL_TRIM = 0.3, 0.05
_ROWS_FOR_TMM, _MIN_ROWS_FOR_TMM = 100_000, 10


def library_totals(counts: Floats) -> Floats:
    totals = counts.sum(axis=0, dtype=float)
    if not np.isnan(totals).any():
        return totals
    return sum((np.nansum(counts[rows], axis=0, dtype=float) for rows in row_blocks(counts)), np.zeros(len(totals)))


def well_counted(counts: Floats, smallest_group: int) -> NDArray[np.bool_]:
    """The rule of Chen et al. (2016): 10 counts, in a library of median size, in about as many as the smaller group.

    It does not look at which samples those are, so it leaves the null distribution alone.
    """
    totals = library_totals(counts)
    if not totals.any():
        return np.zeros(len(counts), bool)
    least = np.where(totals > 0, MIN_COUNT * totals / np.median(totals[totals > 0]), np.inf)
    needed = min(smallest_group, _LARGE_GROUP + _SHARE_OF_LARGE_GROUP * (smallest_group - _LARGE_GROUP))
    return np.concatenate(
        [
            ((counts[rows] >= least).sum(axis=1) >= needed - 1e-9) & (library_totals(counts[rows].T) >= MIN_TOTAL)
            for rows in row_blocks(counts)
        ]
    )


def effective_sizes(counts: Floats) -> Floats:
    """Totals corrected by the trimmed mean of M-values (Robinson and Oshlack 2010). NaN for an empty library."""
    totals = library_totals(counts)
    sizes, filled = np.full(len(totals), np.nan), np.flatnonzero(totals > 0)
    if not len(filled):
        return sizes
    judged = np.nan_to_num(counts[:: len(counts) // _ROWS_FOR_TMM + 1].T[filled].astype(float))
    quartiles = np.quantile(judged, 0.75, axis=1) / totals[filled]
    is_sparse = np.median(quartiles) == 0
    usual = np.argmax(np.sqrt(judged).sum(axis=1)) if is_sparse else np.argmin(np.abs(quartiles - quartiles.mean()))
    logs = np.array(
        [
            _trimmed_log_ratio(own, total, judged[usual], totals[filled[usual]])
            for own, total in zip(judged, totals[filled], strict=True)
        ]
    )
    sizes[filled] = totals[filled] * np.exp2(logs - logs.mean())
    return sizes


def size_factors(counts: Floats) -> Floats:
    """Effective sizes around 1, from all samples and without their labels."""
    kept = well_counted(counts, (counts.shape[1] + 1) // 2)
    sizes = effective_sizes(counts[kept] if kept.sum() >= _MIN_ROWS_FOR_TMM else counts)
    return sizes / np.exp(np.nanmean(np.log(sizes))) if np.isfinite(sizes).any() else sizes


def _trimmed_log_ratio(counts: Floats, total: float, reference: Floats, reference_total: float) -> float:
    both = (counts > 0) & (reference > 0)
    if both.sum() < _MIN_ROWS_FOR_TMM:
        return 0.0
    counts, reference = counts[both], reference[both]
    shares = counts / total, reference / reference_total
    ratios, levels = np.log2(shares[0] / shares[1]), (np.log2(shares[0]) + np.log2(shares[1])) / 2
    central = _is_central(ratios, _RATIO_TRIM) & _is_central(levels, _LEVEL_TRIM)
    variances = (1 - shares[0]) / counts + (1 - shares[1]) / reference
    return float(np.average(ratios[central], weights=1 / variances[central])) if central.any() else 0.0


def _is_central(values: Floats, trim: float) -> NDArray[np.bool_]:
    """Tied values share their mean rank."""
    ordered, cut = np.sort(values), int(len(values) * trim)
    ends = ordered[[cut, -cut - 1]]
    low, high = (np.searchsorted(ordered, ends, "left") + np.searchsorted(ordered, ends, "right") + 1) / 2
    above = values >= ends[0] if low >= cut + 1 else values > ends[0]
    return above & (values <= ends[1] if high <= len(values) - cut else values < ends[1])


SCALE_MEANINGS: dict[Scale, str] = {
    "counts": "raw counts, and compared as log2 fold changes after normalising the libraries",
    "abundance": "abundances, and tested as log2",
    "beta": "methylation betas, and tested as M-values",
    "log": "log values, and tested as they are",
    "linear": "ratios or scores, and tested as they are",
}
_MIN_COUNT_FEATURES = 20
_MAX_USUAL_COUNT = 100_000  # whole numbers above it are intensities
_ROWS_TO_JUDGE = 5000
_MIN_TO_MISS_ONES, _MIN_FILTERED_SAMPLES = 50, 10
_MIN_CELLS_FOR_STRAYS, _CELLS_A_STRAY, _MAX_STRAYS = 30, 150, 20
_STRAY_RANGES, _SKEWED = 2, 2
_BETA_MARGIN = 0.001
_PROBE = re.compile(r"(cg|ch\.)\d")


def guess_scale(values: Floats, features: Sequence[str] = ()) -> Scale:
    """From the values: names mislead, and normalised matrices circulate as counts. A few stray cells do not decide it.

    `counts` says only that the values could be counts.
    """
    judged, most_strays = _spread_of_rows(values), _most_strays(values)
    lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    least, most = np.fmin.reduce(lows, initial=np.nan), np.fmax.reduce(highs, initial=np.nan)
    if _are_few(values, lows < 0, lambda block: block < 0):
        least, judged = 0, np.where(judged < 0, np.nan, judged)
    has_few_over_one = _are_few(values, highs > 1, lambda block: block > 1)
    if has_few_over_one and _scale_of(values, np.where(judged > 1, np.nan, judged), least, 1, features) == "beta":
        return "beta"
    scale = _scale_of(values, judged, least, most, features)
    if scale in ("abundance", "linear") and most > 1 and most_strays and not _is_skewed(judged):
        top = np.argsort(np.nan_to_num(highs, nan=-np.inf))[-most_strays:]
        ordered = np.sort(np.nan_to_num(values[top], nan=-np.inf), axis=1)
        second = ordered[:, max(-2, -values.shape[1])]
        highs[top] = np.where(highs[top] - second > _STRAY_RANGES * (second - lows[top]), second, highs[top])
        most = np.fmax.reduce(highs)
        return _scale_of(values, np.where(judged > most, np.nan, judged), least, most, features)
    return scale


def impossible_cells(values: Floats, scale: Scale) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows and columns of the stray cells that `guess_scale` passed over, and that its scale cannot have."""
    low, high = {"counts": (0, np.inf), "abundance": (0, np.inf), "beta": (0, 1)}.get(scale, (-np.inf, np.inf))
    rows = np.flatnonzero((np.fmin.reduce(values, axis=1) < low) | (np.fmax.reduce(values, axis=1) > high))
    at, columns = np.nonzero((values[rows] < low) | (values[rows] > high))
    return rows[at], columns


def _most_strays(values: Floats) -> int:
    return min(1 + values.size // _CELLS_A_STRAY, _MAX_STRAYS) if values.size >= _MIN_CELLS_FOR_STRAYS else 0


def _are_few(values: Floats, rows: NDArray[np.bool_], is_past: Callable[[Floats], NDArray[np.bool_]]) -> bool:
    """Whether some cells are past a bound, all in these rows, and so few that they are strays."""
    return 0 < rows.sum() <= _most_strays(values) and is_past(values[rows]).sum() <= _most_strays(values)


def _is_skewed(values: Floats) -> bool:
    """Whether the usual feature reaches much further above its median than below it."""
    ordered, last = np.sort(values, axis=1), np.maximum(np.isfinite(values).sum(axis=1) - 1, 0)
    low, median, high = (
        ordered[np.arange(len(values)), at] for at in (last - last * 9 // 10, last // 2, last * 9 // 10)
    )
    return bool((high - median > _SKEWED * (median - low)).mean() > 0.5)


def _scale_of(values: Floats, judged: Floats, least: float, most: float, features: Sequence[str]) -> Scale:
    present = judged[np.isfinite(judged)]
    if not len(present):
        return "linear"
    if least >= 0 and most <= 1:
        at_both_ends = min((present < 0.2).mean(), (present > 0.8).mean()) > 0.1
        return "beta" if at_both_ends or any(map(_PROBE.match, features[:20])) else "linear"
    if (
        least >= 0
        and (present != np.rint(present)).sum() <= min(_most_strays(values), 1)
        and most > 20
        and np.median(present) < _MAX_USUAL_COUNT
        and len(values) >= _MIN_COUNT_FEATURES
    ):
        return "abundance" if _is_per_million(values) or _was_scaled_up(judged) else "counts"
    if least >= 0 and (
        most > _MAX_USUAL_COUNT or (most > 50 and most > 4 * np.median(present)) or _spans_folds(judged)
    ):
        return "abundance"
    return "log" if most < 50 and np.median(present) > 2 else "linear"


def to_usual_units(values: Floats, features: Sequence[str]) -> tuple[Floats, str]:
    """Undo two conventions of exports, and say so."""
    least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if least >= 0 and 50 < most <= 100 and any(map(_PROBE.match, features[:20])):
        return values / 100, "percentages were divided by 100"
    if least == 0 and most > _MAX_USUAL_COUNT and not ((values > 0) & (values < 1000)).any():
        return np.where(values == 0, np.nan, values), "zeros among such large intensities were taken as missing"
    return values, ""


def require_scale(values: Floats, scale: Scale, title: str, features: list[str], samples: list[str]) -> None:
    """Refuse values that contradict a declared scale."""
    rules: dict[Scale, tuple[str, Callable[[Floats], NDArray[np.bool_]]]] = {
        "counts": ("a whole number of 0 or more", lambda block: ~(block >= 0) | (block != np.rint(block))),
        "abundance": ("an abundance of 0 or more", lambda block: block < 0),
        "beta": ("a beta from 0 to 1", lambda block: (block < 0) | (block > 1)),
    }
    for rows in row_blocks(values) if scale in rules else ():
        if (faulty := rules[scale][1](values[rows])).any():
            row, column = np.argwhere(faulty)[0]
            cell = f"{features[rows.start + row]} of {samples[column]} is {values[rows][row, column]:g}"
            raise InputError(f"{title}: {cell}, not {rules[scale][0]} as declared.")


def testing_transform(matrix: Matrix) -> Callable[[Floats], Floats]:
    """For any rows of the matrix. Its wild cells are pulled in."""
    rescale, least = _rescaling(matrix), matrix.info.wild_distance
    return rescale if least is None else lambda block: pull_in(rescale(block), least)


def wild_cells(matrix: Matrix) -> tuple[float | None, NDArray[np.intp], NDArray[np.intp]]:
    """The matrix's `wild_distance`, or None if no cell is wild; and the rows and columns of those that are.

    Betas have none: they are bounded, and one person's genotype can put a probe at the other end.
    """
    if matrix.info.scale == "beta" or not matrix.values.size:
        return None, np.empty(0, np.intp), np.empty(0, np.intp)
    rescale = _rescaling(matrix)
    parts = (distances(rescale(matrix.values[rows])) for rows in row_blocks(matrix.values))
    found, columns, others = map(np.concatenate, zip(*parts, strict=True))
    least = wild_distance(found, others)
    rows = np.flatnonzero(is_wild(found, others, least))
    return least if len(rows) else None, rows, columns[rows]


def _rescaling(matrix: Matrix) -> Callable[[Floats], Floats]:
    if matrix.info.scale == "counts":
        factors = size_factors(matrix.values)
        return lambda block: np.log2(block / factors + 1)
    if matrix.info.scale == "abundance":
        judged = _spread_of_rows(matrix.values)
        has_zeros = np.fmin.reduce(matrix.values, axis=None) == 0
        offset = np.quantile(judged[judged > 0], 0.01) if has_zeros and (judged > 0).any() else float(has_zeros)
        sizes = 1 if matrix.size_factors is None else matrix.size_factors
        return lambda block: np.log2(block / sizes + offset)
    if matrix.info.scale == "beta":
        return lambda block: np.log2((block + _BETA_MARGIN) / (1 + _BETA_MARGIN - block))
    return lambda block: block


def betas(m_values: Floats) -> Floats:
    return (1 + 2 * _BETA_MARGIN) / (1 + np.exp2(-m_values)) - _BETA_MARGIN


def untransformed(matrix: Matrix) -> dict[str, Any]:
    """What a tested matrix keeps of its measured values, and its `stated` ones on the tested scale."""
    is_changed = matrix.info.scale in ("counts", "abundance") or matrix.info.wild_distance is not None
    kept = {"measured": matrix.values} if is_changed else {}
    if matrix.info.scale == "counts":
        kept["depths"] = library_totals(matrix.values)
    if matrix.stated is not None:
        tested = testing_transform(matrix)(matrix.values)
        with np.errstate(divide="ignore"):  # a zero that was taken for a limit has no logarithm
            stated = np.where(matrix.stated == matrix.values, tested, _rescaling(matrix)(matrix.stated))
        kept["stated"] = np.where(np.isneginf(stated), np.nan, stated)
    return kept


def for_testing(matrix: Matrix) -> Matrix:
    return replace(matrix, values=testing_transform(matrix)(matrix.values), **untransformed(matrix))


def _spread_of_rows(values: Floats, rows: int = _ROWS_TO_JUDGE) -> Floats:
    return values[:: len(values) // rows + 1]


def _is_per_million(values: Floats) -> bool:
    """Rounded TPM or CPM, perhaps less some rows: real libraries are never all just under a million."""
    millions = library_totals(values) / 1e6
    least = 0.98 if len(millions) < _MIN_FILTERED_SAMPLES else 0.75
    return len(millions) > 2 and bool(((millions > least) & (millions < 1.02)).all())


def _was_scaled_up(values: Floats) -> bool:
    """Rounded normalised counts: scaling a shallow library up leaves it zeros and small values, but no ones."""
    ones, zeros, small = (own.sum(axis=0) for own in (values == 1, values == 0, (values > 1) & (values < 10)))
    return bool(((ones == 0) & (np.minimum(zeros, small) >= _MIN_TO_MISS_ONES)).any() and np.median(ones) > 0)


def _spans_folds(values: Floats) -> bool:
    """Whether the usual feature reaches many times its median, as log values never do."""
    filled = values[np.isfinite(values).all(axis=1)]
    median, high = np.quantile(filled, [0.5, 0.98], axis=1) if len(filled) else np.zeros((2, 1))
    return bool((median > 0).mean() > 0.5 and np.median(high[median > 0] / median[median > 0]) > 6)
