"""Families of sample IDs: a part of the name that marks a source, a date or a pipeline which no sheet records."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from os.path import commonprefix

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.data import Cohort, once_a_cohort
from lb_assets.cohort.robust import standardise, well_measured
from lb_assets.cohort.stats.linear import benjamini_hochberg, centred_within
from lb_assets.cohort.units import ID_FAMILY, Units, Variable, comparison_units, unit_variable
from lb_assets.study.model import Study

Codes = NDArray[np.int64]
Profiles = list[tuple[NDArray[np.bool_], NDArray[np.float64]]]

MIN_FAMILY = 5
TIE_ALPHA, DIFFER_ALPHA = 0.01, 0.002  # each over all the splits that are tried
_STILL_DIFFER_ALPHA = 0.05  # within each subtype and sex
_MIN_SIDE = 3  # people of one class on each side of a split
_MAX_SPLITS = 3
_YEAR_DIGITS = 4
_STARTS_NAMED = 3  # as in `CRC/LUNG_*`
_SERIAL_GAP, _GAP_FOLD = 30, 20  # both at once: a gap in serial numbers that parts two series
_MAX_CELLS, _COMPONENT_FEATURES, _COMPONENTS = 1 << 22, 500, 5
_OTHERS = "other IDs"
_PARTS = re.compile(r"[^\W\d_]+|\d+")
_FIELDS = re.compile(r"[^\W_]+")
_DATE_OR_NUMBER = re.compile(r"(?<![^\W_])(?P<month>(20)?\d\d-?(0[1-9]|1[0-2]))-?([0-2]\d|3[01])(?![^\W_])|\d+")
_REPEAT = re.compile(
    r"((?<![^\W\d_])(rep(licate)?|dup|aliquot|tp|time(point)?|visit|draw|day|week|wk|month|cycle)[\W_]?\d+"
    r"|(?<![^\W_])(pre|post|baseline)(?![^\W_])|(?<=\d)[\W_]?(c\d+d\d+|[tdw]\d{1,2})$)",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[A-Z][a-z]{2,}|[^\W\d_]+?(?=[A-Z][a-z]{2}|[\W\d_]|$)")  # two in `LungCancer`
_DIAGNOSIS = re.compile(
    r"cancer|tumou?r|cases?|benign|\w{3,}omas?|\w+itis|polyps?|cirrhosis|nodules?|early|late|advanced|metastatic|stage"
    r"|breast|colon?|colorectal|colorectum|rectal|rectum|lung|ovary|ovarian|cervix|cervical|prostate|pancreas|pancreatic"
    r"|liver|gastric|stomach|o?esophagus|o?esophageal|bladder|kidney|renal|uterine|endometrial|thyroid|leuka?emia|brain"
    r"|m?crc|hcc|n?sclc|pdac|rcc|escc|hnscc|tnbc|dlbcl|aml|cll|gbm|brca|luad|lusc|coad|lihc|stad|paad|prad|blca|hgsoc"
    r"|cca|npc|m?crpc|m?hspc|hbv|hcv|chb|nash|nafld|copd|bph|ibd|mgus",
    re.IGNORECASE,
)
# These name a disease only among cases: `BC` among controls is as likely a blood centre.
_CANCER = re.compile(r"m?[bceglop]c|[a-z]{1,2}ca|ov|br|panc?|mel|mm|i{1,3}|iv", re.IGNORECASE)


def with_id_families(cohort: Cohort) -> Cohort:
    """The cohort with the sheet column `ID_FAMILY`, if its IDs have families that matter.

    They matter if they are tied to the label, and split one class into sets whose data differ. IDs that are merely
    named after their group split no class, and numbers that were merely given out in turn leave the data alike.
    """
    return replace(cohort, study=study) if (study := _study_with_families(cohort)) else cohort


@once_a_cohort
def _study_with_families(cohort: Cohort) -> Study | None:
    units = comparison_units(cohort)
    if not units.comparable:
        return None
    ids = [min(members) for members in units.members]
    stems, diagnoses = _stems(ids, units.is_case)
    profiles, known = cache(lambda: _profiles(cohort, units)), _known_strata(cohort, units, diagnoses)
    families = _families(list(_splits(stems)), units.is_case, known, profiles)
    if not families.any():
        families = _families([_series(stems)], units.is_case, known, profiles)
    if not families.any() or _is_in_the_sheet(cohort, units, families):
        return None
    names = _names(ids, families)
    found = {sample: names[at] for at, own in zip(families, units.members, strict=True) for sample in own}
    return cohort.study.with_column(ID_FAMILY, found)


def each_family(families: Variable, is_case: NDArray[np.bool_]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """The comparisons that are left where no family holds both groups: each family against the whole other group."""
    for code, name in enumerate(families.levels or []):
        for side in (is_case, ~is_case):
            if MIN_FAMILY <= (own := side & (families.numbers == code)).sum() < side.sum():
                yield name, own | ~side


def _families(
    splits: list[Codes], is_case: NDArray[np.bool_], known: list[Codes], profiles: Callable[[], Profiles]
) -> Codes:
    """Crosses the splits that matter, from the most tied. Each must matter within the families of those before it."""
    splits, families = list({codes.tobytes(): codes for codes in splits}.values()), np.zeros(len(is_case), np.int64)

    def differs(split: Codes, tried: int) -> bool:
        classes, *subtypes = (_crossed(strata, families) for strata in known)
        return _difference_p(profiles(), split, classes, _MIN_SIDE) * tried < DIFFER_ALPHA and all(
            _difference_p(profiles(), split, strata, 1) < _STILL_DIFFER_ALPHA
            for strata in subtypes
            if strata.max() > classes.max()
        )

    for _ in range(_MAX_SPLITS):
        chances = np.array([_tie_p(codes, families, is_case) for codes in splits])
        tied = np.argsort(chances, kind="stable")[: (chances * len(splits) < TIE_ALPHA).sum()]
        if (found := next((splits[at] for at in tied if differs(splits[at], len(tied))), None)) is None:
            break
        families = _pooled(_crossed(families, found))
    return families


def _stems(ids: list[str], is_case: NDArray[np.bool_]) -> tuple[list[str], list[str]]:
    """The IDs without marks of replicate and time, with `g` for a group's or disease's name; and those diseases."""
    stems = [_REPEAT.sub("", name).strip(" _.-") for name in ids]
    cases, controls = (
        Counter(word for stem in np.array(stems)[own] for word in set(_WORDS.findall(stem)))
        for own in (is_case, ~is_case)
    )
    of_one_group = cases.keys() ^ controls.keys()
    diseases = {w for w in of_one_group if _DIAGNOSIS.fullmatch(w) or (cases[w] and _CANCER.fullmatch(w))}
    names = diseases | {w for w in of_one_group if cases[w] == is_case.sum() or controls[w] == (~is_case).sum()}
    return (
        [re.sub("\0([\\W_]?\0)*", "g", _WORDS.sub(lambda w: "\0" if w[0] in names else w[0], stem)) for stem in stems],
        [" ".join(word for word in _WORDS.findall(stem) if word in diseases).casefold() for stem in stems],
    )


def _splits(stems: list[str]) -> Iterator[Codes]:
    """Ways to part the IDs: by a word anywhere, by the field at one place, by month and by shape."""
    holders = defaultdict(list)
    fields = [_FIELDS.findall(stem) for stem in stems]
    parts = [_PARTS.findall(stem) for stem in stems]
    for at, (own_fields, own_parts) in enumerate(zip(fields, parts, strict=True)):
        for word in dict.fromkeys([*own_fields, *own_parts]):
            if not word.isdigit() or len(word) >= _YEAR_DIGITS:  # the 2 of `run2` is also somebody's serial number
                holders[word].append(at)
    everyone = np.arange(len(stems))
    keys: list = [np.isin(everyone, own) for word, own in holders.items() if len(own) >= MIN_FAMILY and word != "g"]
    for cut in (fields, parts):
        longest = max(map(len, cut))
        # The last 2 of `P2` is not that of `P7_v2`.
        pieces = [[f"{piece}/{len(own)}" if piece.isdigit() else piece for piece in own] for own in cut]
        keys += [["".join(own[place:][:1]) for own in pieces] for place in range(-longest, longest)]
    patterns = [re.sub(r"\d+", "0", stem) for stem in stems]
    months = [_DATE_OR_NUMBER.sub(lambda number: number["month"] or "0", stem) for stem in stems]
    keys += [patterns, months, [re.sub(r"[^\W\d_]+", "a", pattern) for pattern in patterns]]
    return (codes for key in keys if (codes := _pooled(key)).any())


def _series(stems: list[str]) -> Codes:
    """Runs of each ID's longest number, such as the accessions of one submission."""
    longest = [max(reversed(re.findall(r"\d+", stem)), key=len, default="0") for stem in stems]
    numbers, place = np.unique([float(digits[:15]) for digits in longest], return_inverse=True)
    gaps = np.diff(numbers)
    breaks = gaps > max(_SERIAL_GAP, _GAP_FOLD * np.median(gaps)) if len(gaps) else gaps
    return _pooled(np.append(0, np.cumsum(breaks))[place])


def _pooled(keys: NDArray | list[str]) -> Codes:
    """Codes in the order of first appearance. All keys that too few people have are one."""
    _, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    _, first, codes = np.unique(np.where(sizes[codes] < MIN_FAMILY, -1, codes), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def _crossed(first: Codes, second: Codes) -> Codes:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _known_strata(cohort: Cohort, units: Units, diagnoses: list[str]) -> list[Codes]:
    """People by class, then also by each diagnosis, subtype or sex. An ID that spells one out tells nothing new."""
    design, samples = cohort.design, [members[0] for members in units.members]
    columns = dict.fromkeys([design.label, *(column for cells in cohort.sheet.values() for column in cells)])
    classes, *others = (
        np.unique(cells, return_inverse=True)[1]
        for column in columns
        for cells in [[cell or "" for cell in cohort.cells(column, samples)]]
        if column in (design.label, design.sex, *design.subgroups) or _are_diagnoses(cells)
    )
    # A case whose ID names no disease is taken to have the usual one, so that its family is still tested.
    named = np.array(diagnoses)
    usual = max(counts := Counter(filter(None, named[units.is_case])), key=counts.__getitem__, default="")
    others.append(np.unique(np.where(units.is_case & (named == ""), usual, named), return_inverse=True)[1])
    return [classes, *(_crossed(classes, codes) for codes in others)]


def _are_diagnoses(cells: list[str]) -> bool:
    levels = set(cells) - {""}
    if len(levels) > len(cells) / MIN_FAMILY:
        return False
    return sum(any(map(_DIAGNOSIS.fullmatch, _WORDS.findall(level))) for level in levels) >= max(len(levels) / 2, 2)


def _is_in_the_sheet(cohort: Cohort, units: Units, families: Codes) -> bool:
    """Whether the batch or the site already tells every family."""
    for column in filter(None, [cohort.design.batch, cohort.design.site]):
        codes = np.unique(unit_variable(cohort, units, column).numbers, return_inverse=True)[1]
        if _crossed(codes, families).max() == codes.max():
            return True
    return False


def _tie_p(codes: Codes, families: Codes, is_case: NDArray[np.bool_]) -> float:
    """Of Pearson's test that the split is tied to the label, within the families found so far."""
    cells = _crossed(families, codes)
    expected, found = ((np.bincount(own, is_case) / np.bincount(own))[own] for own in (families, cells))
    mixed = (expected > 0) & (expected < 1)
    freedom = len(set(cells[mixed])) - len(set(families[mixed]))
    statistic = ((found - expected)[mixed] ** 2 / (expected * (1 - expected))[mixed]).sum()
    return float(special.chdtrc(freedom, statistic)) if freedom else 1.0


def _profiles(cohort: Cohort, units: Units) -> Profiles:
    """For each matrix: who is in it, and those people by robustly standardised features."""
    profiles = []
    for matrix in map(well_measured, cohort.compared_matrices):
        scores = standardise(matrix.values, limit=2.5)[0] if matrix.samples else np.empty((0, 0))
        if len(scores):
            values = units.average(scores[:: scores.size // _MAX_CELLS + 1], matrix.samples).T
            profiles.append((present := np.isfinite(values[:, 0]), values[present]))
    return profiles


def _difference_p(profiles: Profiles, codes: Codes, strata: Codes, least_side: int) -> float:
    """That the sides of a split are alike within strata: Simes' test of the features, and of the leading components."""
    chances = []
    for present, values in profiles:
        cells, own = _crossed(strata, codes)[present], strata[present]
        kept = np.bincount(cells)[cells] >= least_side
        for stratum in np.unique(own):
            kept[own == stratum] &= len(set(cells[kept & (own == stratum)])) > 1
        if kept.sum() <= len(set(cells[kept])):
            continue
        centred, cells = centred_within(values[kept], own[kept]), cells[kept]
        between, within = len(set(cells)) - len(set(own[kept])), len(cells) - len(set(cells))
        some = centred[:, :: centred.shape[1] // _COMPONENT_FEATURES + 1]
        components = some @ np.linalg.eigh(some.T @ some)[1][:, -_COMPONENTS:]
        # A feature of few values can be constant on each side by chance. The score test stays modest then.
        of_features = special.chdtrc(between, (between + within) * _explained(centred, cells))
        of_components = special.betainc(within / 2, between / 2, 1 - _explained(components, cells))
        chances += [benjamini_hochberg(p).min(initial=1) for p in (of_features, of_components)]
    return float(min(chances, default=1) * max(len(chances), 1))


def _explained(centred: NDArray[np.float64], cells: Codes) -> NDArray[np.float64]:
    """Of each column that varies, the share of its variance that lies between the cells."""
    total, left = (centred**2).sum(axis=0), (centred_within(centred, cells) ** 2).sum(axis=0)
    return np.clip(1 - left[total > 1e-9] / total[total > 1e-9], 0, 1)


def _names(ids: list[str], families: Codes) -> list[str]:
    """The first that singles each family out: a pattern such as `LB_*_trimmed`, a prefix, or its first and last ID."""
    members = [sorted(np.array(ids)[families == family].tolist()) for family in range(families.max() + 1)]
    prefixes = [f"{commonprefix(own)}*" if len(own) >= MIN_FAMILY else _OTHERS for own in members]  # noqa: RUF071
    choices = [(_pattern(own), prefix, f"{own[0]} to {own[-1]}") for own, prefix in zip(members, prefixes, strict=True)]
    taken = [Counter(names) for names in zip(*choices, strict=True)]
    return [next(name for name, times in zip(own, taken, strict=True) if times[name] == 1) for own in choices]


def _pattern(ids: list[str]) -> str:
    nearly_all = max(0.9 * len(ids), MIN_FAMILY)
    counts = Counter(part for name in ids for part in set(_PARTS.findall(name)))
    patterns = Counter(_PARTS.sub(lambda part: part[0] if counts[part[0]] >= nearly_all else "*", name) for name in ids)
    pattern, count = patterns.most_common(1)[0]
    starts = sorted({part for name in ids for part in _PARTS.findall(name)[:1]})
    if pattern.startswith("*") and len(starts) <= _STARTS_NAMED:
        pattern = "/".join(starts) + pattern[1:]
    return re.sub(r"\*+", "*", pattern) if count >= nearly_all and _PARTS.search(pattern) else _OTHERS
