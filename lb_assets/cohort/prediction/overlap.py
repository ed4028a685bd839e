"""Which scored samples come from the people that a model was trained on, by their values and their names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from lb_assets.cohort.arrays import Flags, Floats, Indices
from lb_assets.cohort.data import Matrix, MatrixInfo
from lb_assets.cohort.duplicates.by_values import MIN_FEATURES
from lb_assets.cohort.duplicates.profiles import fisher_z, profiles_of
from lb_assets.formats.genome import natural_order

SAME_ID, SAME_PATIENT = "its ID is in the training set", "its patient is in the training set"
SAME_VALUES, DUPLICATE = "its values are those of a training sample", "it looks like a duplicate of a training sample"

_BY_CHANCE = 2e-4  # of one false match in a cohort, for each kind of evidence
_MOST_PAIRS = 4_000_000  # at once
_MOST_FEATURES = 2000
_EQUAL, _MOSTLY = 0.005, 0.5  # SDs, which allows for rounding; and the share of a copy's values that are equal
_CLOSE = 0.75  # of the distance to the next person
_LEAST_TO_CENTRE = 10
_PEERS, _LEAST_LIKENESS = 7, 0.75  # the latter in SDs among strangers
_LEAST_RUN, _LEAST_DENSITY = 3, 1 / 3
_LONG_NUMBER = re.compile(r"[1-9]\d{5}")


@dataclass(frozen=True)
class Roster:
    """Samples with their patients as the sheet names them. `values` are samples by features, for each matrix."""

    samples: list[str]
    patients: list[str | None]
    values: dict[str, Floats]

    @property
    def people(self) -> list[str]:
        return [patient or sample for sample, patient in zip(self.samples, self.patients, strict=True)]


@dataclass(frozen=True)
class Training(Roster):
    """`keys` are by person, duplicates as one. If it `is_of_this_cohort`, the new samples share its sheet."""

    keys: list[str]
    is_case: Flags
    is_of_this_cohort: bool = False


def shared_samples(training: Training, new: Roster) -> dict[str, str]:
    """Why each sample of `new` that is not independent of `training` is not."""
    person = np.unique(training.keys, return_inverse=True)[1]
    same_ids = _namesakes(training.samples, new.samples, are_patients=False)
    namesakes = {row: (SAME_ID, twin, by_chance) for row, twin, by_chance in same_ids}
    for row, twin, by_chance in _namesakes(training.people, new.people, are_patients=True):
        if (new.patients[row] or training.patients[twin]) and (row not in namesakes or namesakes[row][2]):
            namesakes[row] = (SAME_PATIENT, twin, by_chance)
    found = {row: reason for row, (reason, _, by_chance) in namesakes.items() if not by_chance}
    named = np.full(len(new.samples), -1)
    named[list(namesakes)] = [person[twin] for _, twin, _ in namesakes.values()]
    likenesses = []
    for name, values in new.values.items():
        ours, theirs = _comparable_columns(training.values[name], values)
        held, rows = np.isfinite(ours).any(axis=1), np.flatnonzero(np.isfinite(theirs).any(axis=1))
        people, own = np.unique(person[held], return_inverse=True)
        if len(people) <= _PEERS or not len(rows):
            continue
        ours, theirs = ours[held], theirs[rows]
        namesake = np.where(np.isin(named[rows], people), np.searchsorted(people, named[rows]), -1)
        is_twin = _are_copies(ours, theirs, own, namesake)
        for z, spread in _similarities(ours, theirs, own):
            if ours.shape[1] >= MIN_FEATURES:
                is_twin |= _have_twins(z, spread, namesake) & _are_well_measured(theirs)
            likenesses.append(np.full(len(named), np.nan))
            likenesses[-1][rows] = _likeness(z, namesake, _peers(training, person, people))
        found = dict.fromkeys(rows[is_twin].tolist(), SAME_VALUES) | found
    doubtful = [row for row in namesakes if row not in found]
    if any(_are_alike(likeness[doubtful], named[doubtful]) for likeness in likenesses):
        found |= {row: namesakes[row][0] for row in doubtful}
    return {new.samples[row]: reason for row, reason in found.items()}


def _namesakes(ours: list[str], theirs: list[str], *, are_patients: bool) -> Iterator[tuple[int, int, bool]]:
    """The places of each equal name in `theirs` and in `ours`, and whether two studies could both have made it up.

    They could if both count through the same names, as from S1. A few patients of one series are a study's own, come
    back; but a few sample IDs are not, since one sample would show in its values.
    """
    ours, theirs = ([name.casefold() for name in names] for names in (ours, theirs))
    place = {name: index for index, name in enumerate(ours)}
    common, series, by_chance = place.keys() & theirs, defaultdict(list), set()
    for name in sorted({*ours, *theirs}, key=natural_order):
        series[_pattern(name)].append(name)
    for names in series.values():
        if not (at := [index for index, name in enumerate(names) if name in common]):
            continue
        is_run = len(at) >= max(min(_LEAST_RUN, len(set(theirs))), _LEAST_DENSITY * (at[-1] - at[0] + 1))
        is_their_series = any(name not in place for name in names)
        for name in (names[index] for index in at):
            is_short = not _LONG_NUMBER.search(name)
            if (is_run and is_short) if are_patients else (is_run or (is_their_series and is_short)):
                by_chance.add(name)
    return ((row, place[name], name in by_chance) for row, name in enumerate(theirs) if name in common)


def _pattern(name: str) -> str:
    """A name without its counters, which are numbers and lone letters. Plain words are all of one pattern."""
    return "" if name.isalpha() else re.sub(r"\d+|(?<![a-z])[a-z](?![a-z])", "#", name)


def _comparable_columns(ours: Floats, theirs: Floats) -> tuple[Floats, Floats]:
    """Those that vary and that both have. Of very many, the highest, which have the least noise."""
    columns = np.flatnonzero((np.fmax.reduce(ours) > np.fmin.reduce(ours)) & np.isfinite(theirs).any(axis=0))
    columns = columns[np.argsort(-np.nanmean(ours[:, columns], axis=0), kind="stable")[:_MOST_FEATURES]]
    return ours[:, columns], theirs[:, columns]


def _nearest_rows(sought: Floats, among: Floats) -> Indices:
    """For each row of `sought`, the one of `among` at the least Euclidean distance."""
    halves = np.einsum("ij,ij->i", among, among) / 2
    blocks = np.array_split(sought, len(sought) * len(among) // _MOST_PAIRS + 1)
    return np.concatenate([(halves - block @ among.T).argmin(axis=1) for block in blocks])


def _are_copies(ours: Floats, theirs: Floats, person: Indices, namesake: Indices) -> Flags:
    """Whether each new sample has a training sample's values, with too many digits to be equal by chance."""
    centre, spread = np.nanmean(ours, axis=0), np.nanstd(ours, axis=0)
    ours, theirs = (ours - centre) / spread, (theirs - centre) / spread
    nearest = _nearest_rows(np.nan_to_num(theirs), np.nan_to_num(ours))
    twins, candidates = ours[nearest], np.where(person[nearest] == namesake, 1, len(ours))
    equal = np.abs(twins - theirs) <= _EQUAL
    steps = np.diff(np.sort(ours, axis=0), axis=0)
    by_digits = np.maximum(np.min(steps, axis=0, where=steps > 0, initial=np.inf), 2 * _EQUAL) / 2.5
    are_copies, lowest = np.zeros(len(theirs), bool), np.fmin.reduce(ours)
    compared = np.isfinite(twins + theirs).sum(axis=1)
    for row in np.flatnonzero(equal.sum(axis=1) >= _MOSTLY * compared):
        telling = equal[row] & (twins[row] > lowest)
        by_others = ((np.abs(ours[:, telling] - theirs[row, telling]) <= _EQUAL).sum(axis=0) - 1) / len(ours)
        ways = min(special.comb(compared[row], equal[row].sum()), 1e300)
        chance = ways * np.prod(np.maximum(by_others, by_digits[telling]).clip(max=1))
        are_copies[row] = chance * candidates[row] * len(theirs) < _BY_CHANCE
    return are_copies


def _similarities(ours: Floats, theirs: Floats, person: Indices) -> Iterator[tuple[Floats, float]]:
    """Fisher's z of each new sample with each training person, and its SD among strangers.

    First of the values as they are, and then without what another run may have added to a whole cohort.
    """
    order, offsets = np.argsort(person, kind="stable"), [np.zeros(ours.shape[1])]
    starts = np.searchsorted(person[order], np.arange(person.max() + 1))
    if len(theirs) >= _LEAST_TO_CENTRE:
        offsets.append(np.nanmedian(theirs, axis=0) - np.nanmedian(ours, axis=0))
    for offset in offsets:
        both = np.vstack([ours, theirs - offset]).T
        profiles = profiles_of(Matrix(MatrixInfo(name="", title=""), [], [], both))
        if len(profiles.scores):
            z = fisher_z(profiles.similarity(np.arange(len(ours), both.shape[1]))[:, order])
            z[:, ~_are_well_measured(ours)[order]] = 0
            yield np.maximum.reduceat(z, starts, axis=1), profiles.chance_spread()


def _are_well_measured(values: Floats) -> Flags:
    """Samples that lack most values all look average, and so alike."""
    return np.isfinite(values).mean(axis=1) >= 0.5


def _have_twins(z: Floats, spread: float, namesake: Indices) -> Flags:
    """Whether the most similar person is so beyond chance, and far nearer than the next. A namesake needs less."""
    second, first = np.partition(z, -2, axis=1)[:, -2:].T
    chance = special.ndtr(-first / spread) * len(z) * np.where(z.argmax(axis=1) == namesake, 1, z.shape[1])
    nearest, usual = (1 - np.tanh(own) for own in (first, np.maximum(second, np.median(second))))
    return (chance < _BY_CHANCE) & (nearest < _CLOSE**2 * usual)


def _peers(training: Training, person: Indices, people: Indices) -> Indices:
    """For each of `people`, the places of those of its class that are next in name: two studies may be sorted alike."""
    first, names = np.unique(person, return_index=True)[1][people], training.people
    keys = [(training.is_case[row], natural_order(names[row].casefold())) for row in first]
    order = np.array(sorted(range(len(first)), key=keys.__getitem__))
    place, controls = np.argsort(order), (~training.is_case[first]).sum()
    low, high = np.where(place < controls, 0, controls), np.where(place < controls, controls, len(place))
    starts = np.clip(np.clip(place - _PEERS // 2, low, high - _PEERS - 1), 0, len(place) - _PEERS - 1)
    places = starts[:, None] + np.arange(_PEERS)
    places += places >= place[:, None]
    return order[np.take_along_axis(places, np.argsort(np.abs(places - place[:, None]), axis=1), axis=1)]


def _likeness(z: Floats, namesake: Indices, peers: Indices) -> Floats:
    """How much more each sample is like its namesake than like the next two of their peers, in SDs; NaN without one."""
    likeness, rows = np.full(len(z), np.nan), np.flatnonzero(namesake >= 0)
    if len(rows):
        others = z[rows[:, None], peers[namesake[rows]]]
        spread = max(np.sqrt(others.var(axis=1, ddof=1).mean()), 1e-9)
        likeness[rows] = (z[rows, namesake[rows]] - others[:, :2].mean(axis=1)) / spread
    return likeness


def _are_alike(likeness: Floats, people: Indices) -> bool:
    """Whether namesakes resemble each other on the whole, as the draws of one patient do."""
    known = np.isfinite(likeness)
    if not known.any():
        return False
    count = len(set(people[known]))
    least = -special.stdtrit(count * (_PEERS - 1), _BY_CHANCE) * np.sqrt(1.5 / count)
    return bool(np.median(likeness[known]) > _LEAST_LIKENESS and likeness[known].mean() > least)
