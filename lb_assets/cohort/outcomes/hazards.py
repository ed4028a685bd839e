"""Cox and Fine-Gray regression, and the test of proportional hazards."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.outcomes.curves import Flags, sums_onward
from lb_assets.cohort.stats.linear import Floats, centred_within
from lb_assets.cohort.stats.ranks import ranks

_MAX_ERROR = 20  # of a log hazard ratio; beyond it, the likelihood has no maximum
_MAX_STEPS = 60
_SETTLED = 1e-9  # the gain in log likelihood that is left at the maximum


@dataclass(frozen=True)
class FollowUp:
    """Each row is at risk after its entry, and up to and including its end. Only its end can be an event."""

    ends: Floats
    events: Flags
    competing: Flags
    entries: Floats

    @classmethod
    def from_start(cls, ends: Floats, events: Flags, competing: Flags | None = None) -> "FollowUp":
        return cls(ends, events, np.zeros_like(events) if competing is None else competing, np.full(len(ends), -np.inf))

    @property
    def outcomes(self) -> tuple[Floats, Flags, Flags]:
        """As the curves take them."""
        return self.ends, self.events, self.competing

    def __getitem__(self, rows: NDArray) -> "FollowUp":
        return FollowUp(self.ends[rows], self.events[rows], self.competing[rows], self.entries[rows])


@dataclass(frozen=True)
class CoxFit:
    """For each term, NaN where it cannot be estimated. `p` is the likelihood-ratio test of them all.

    `p_proportional` tests that their ratios are constant, and `trends` are positive where they rise with time.
    `p_varying` tests for any effect, constant or not.
    """

    log_ratios: Floats
    errors: Floats
    trends: Floats
    p: float = np.nan
    p_proportional: float = np.nan
    p_varying: float = np.nan


def cox(follow_up: FollowUp, terms: Floats, covariates: Floats, strata: Floats) -> CoxFit:
    """With Efron's ties, and a baseline hazard for each stratum. `covariates` may be redundant.

    A competing event ends a row as censoring does, so the ratios are cause-specific.
    """
    width = terms.shape[1]
    fit = CoxFit(*np.full((3, width), np.nan))
    if (design := _design(terms, covariates, strata)) is None:
        return fit
    sets, basis = _risk_sets(follow_up, strata), design[:, width:]
    (full, likelihood, inverse), (nuisance, null_likelihood, _) = _maximise(sets, design), _maximise(sets, basis)
    errors, constant = _errors(inverse)[:width], max(2 * (likelihood - null_likelihood), 0)
    known = np.isfinite(errors)
    fit = replace(fit, log_ratios=np.where(known, full[:width], np.nan), errors=errors)
    fit = replace(fit, p=float(special.chdtrc(width, constant)))
    if not (tested := int(known.sum())):
        return fit
    # A term without an estimate, such as a group without events, is held fixed while the others are tested.
    fixed, trends = design[:, :width][:, ~known] @ full[:width][~known], np.full(width, np.nan)
    ranked = centred_within(ranks(terms[:, known].T).T / len(terms), strata)
    clock, values = _clock(follow_up), np.c_[design[:, :width][:, known], basis]
    trends[known], varying = _time_score_test(sets, values, design @ full, clock, tested)
    _, of_ranks = _time_score_test(sets, np.c_[ranked, basis], fixed + basis @ nuisance, clock, tested)
    # Royston and Parmar's joint test. It must hold for ranks too, or one extreme patient could decide it.
    p_varying = special.chdtrc(2 * tested, np.minimum(constant + varying, of_ranks))
    return replace(
        fit, trends=trends, p_proportional=float(special.chdtrc(tested, varying)), p_varying=float(p_varying)
    )


def fine_gray(follow_up: FollowUp, terms: Floats, covariates: Floats, strata: Floats) -> tuple[Floats, Floats]:
    """The terms' log subdistribution hazard ratios and their robust errors, as R's `cmprsk::crr` gives them.

    A patient with a competing event stays at risk, weighted by the chance that they would still be followed. All rows
    must enter at the start.
    """
    width = terms.shape[1]
    if (design := _design(terms, covariates, strata)) is None:
        return np.full(width, np.nan), np.full(width, np.nan)
    times, at = np.unique(follow_up.ends, return_inverse=True)
    censored, at_risk = ~(follow_up.events | follow_up.competing), sums_onward(np.bincount(at))
    leaving = np.bincount(at, censored) / at_risk
    sets = _risk_sets(follow_up, strata, followed=np.r_[1, np.cumprod(1 - leaving)[:-1]][at])
    estimates, _, inverse = _maximise(sets, design)
    scores, pull = np.zeros(design.shape), np.zeros((len(times), design.shape[1]))
    for own in sets:
        scores[own.rows], own_pull = own.influence(design[own.rows], np.exp(design[own.rows] @ estimates), times)
        pull += own_pull / at_risk[:, None]
    scores += censored[:, None] * pull[at] - np.cumsum(pull * leaving[:, None], axis=0)[at]
    errors = np.where(np.isfinite(_errors(inverse)), np.linalg.norm(scores @ inverse, axis=0), np.nan)[:width]
    return np.where(np.isfinite(errors), estimates[:width], np.nan), errors


class _RiskSets:
    """Who is at risk at each event of one stratum. Its sums take linear time.

    With `followed`, each row's chance of being uncensored until its end, they are Fine and Gray's, with Breslow's ties.
    """

    def __init__(self, follow_up: FollowUp, rows: NDArray, followed: Floats | None = None) -> None:
        self.rows, self.own = rows, (own := follow_up[rows])
        self.ended = np.flatnonzero(own.events)[np.argsort(own.ends[own.events], kind="stable")]
        self.times = own.ends[self.ended]
        # A row is at risk at the events from `first` up to, but not including, `stop`.
        self.first, self.stop = (np.searchsorted(self.times, edge, side="right") for edge in (own.entries, own.ends))
        self.tie, tie_stop = np.searchsorted(self.times, self.times), self.stop[self.ended]
        self.shares = (np.arange(len(self.ended)) - self.tie) / (tie_stop - self.tie)
        self.lingering, self.followed = np.zeros(len(rows)), np.zeros(len(self.ended))
        if followed is not None:
            self.lingering, self.followed = own.competing / followed[rows], followed[rows][self.ended]
            self.shares[:] = 0

    def sums(self, values: Floats) -> Floats:
        """For each event, the weighted sum of the values of the rows at risk."""
        slots = len(self.ended) + 1
        sums = sums_onward(_binned(self.stop, values, slots) - _binned(self.first, values, slots))[1:]
        sums -= self.shares[:, None] * _binned(self.tie, values[self.ended], slots)[self.tie]
        if self.lingering.any():
            sums += self.followed[:, None] * _binned(self.stop, self.lingering[:, None] * values, slots).cumsum(0)[:-1]
        return sums

    def exposures(self, values: Floats) -> Floats:
        """For each row, the weighted sum of the values of the events at which it is at risk."""
        before = np.r_[np.zeros((1, values.shape[1])), values.cumsum(axis=0)]
        sums = before[self.stop] - before[self.first] + self.lingering[:, None] * self._later(values)[self.stop]
        sums[self.ended] -= _binned(self.tie, self.shares[:, None] * values, len(values))[self.tie]
        return sums

    def moments(self, design: Floats, log_risks: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, and the score and information for each column of `weights`, which weigh the events."""
        design, log_risks = design[self.rows], log_risks[self.rows] - log_risks[self.rows].max()
        risks, weights = np.exp(log_risks), weights[self.rows][self.ended]
        sums = self.sums(risks[:, None] * np.c_[np.ones(len(risks)), design])
        means, expected = sums[:, 1:] / sums[:, :1], risks[:, None] * self.exposures(weights / sums[:, :1])
        information = design.T * expected.T[:, None] @ design - means.T * weights.T[:, None] @ means
        likelihood = log_risks[self.ended].sum() - np.log(sums[:, 0]).sum()
        return likelihood, weights.T @ (design[self.ended] - means), information

    def influence(self, design: Floats, risks: Floats, times: Floats) -> tuple[Floats, Floats]:
        """Each row's part in the score, and how the score depends on censoring at each of the sorted `times`."""
        weighted = risks[:, None] * np.c_[np.ones(len(risks)), design]
        sums = self.sums(weighted)
        steps = sums / sums[:, :1] ** 2
        exposures = self.exposures(steps)
        scores = weighted[:, :1] * exposures[:, 1:] - weighted[:, 1:] * exposures[:, :1]
        scores[self.ended] += design[self.ended] - sums[:, 1:] / sums[:, :1]
        after = np.searchsorted(times, self.own.ends, side="right")
        gone = _binned(after, self.lingering[:, None] * weighted, len(times) + 1).cumsum(axis=0)[:-1]
        later = self._later(steps)[np.searchsorted(self.times, times)]
        return scores, gone[:, 1:] * later[:, :1] - gone[:, :1] * later[:, 1:]

    def _later(self, values: Floats) -> Floats:
        """The sums of the events' values from each on, weighted by the chance of being followed. A zero ends them."""
        return sums_onward(np.r_[self.followed[:, None] * values, np.zeros((1, values.shape[1]))])


def _binned(bins: NDArray, values: Floats, size: int) -> Floats:
    return np.column_stack([np.bincount(bins, column, size) for column in values.T])


def _risk_sets(follow_up: FollowUp, strata: Floats, followed: Floats | None = None) -> list[_RiskSets]:
    return [
        _RiskSets(follow_up, np.flatnonzero(strata == own), followed) for own in np.unique(strata[follow_up.events])
    ]


def _design(terms: Floats, covariates: Floats, strata: Floats) -> Floats | None:
    """The terms, and then a basis of the covariates. None if the terms cannot be told from those and the strata."""
    directions, sizes, _ = np.linalg.svd(centred_within(covariates, strata), full_matrices=False)
    design = np.column_stack([centred_within(terms, strata), directions[:, sizes > 1e-8] * np.sqrt(len(terms))])
    return design if np.linalg.matrix_rank(design, tol=1e-8) == design.shape[1] else None


def _moments(sets: list[_RiskSets], design: Floats, log_risks: Floats, weights: Floats) -> list[Floats]:
    with np.errstate(all="ignore"):  # a fit that diverges shows in its standard errors
        parts = [own.moments(design, log_risks, weights) for own in sets]
        return [np.sum(part, axis=0) for part in zip(*parts, strict=True)]


def _maximise(sets: list[_RiskSets], design: Floats) -> tuple[Floats, float, Floats]:
    """The estimates, their log likelihood and the inverse information, by Newton's steps, halved if they overshoot."""
    (estimates, step), best = np.zeros((2, design.shape[1])), -np.inf
    inverse, unweighted = np.full((design.shape[1],) * 2, np.nan), np.ones((len(design), 1))
    for _ in range(_MAX_STEPS):
        likelihood, (score,), (information,) = _moments(sets, design, design @ (estimates + step), unweighted)
        if not (likelihood >= best - _SETTLED and np.isfinite(information).all()):
            step = step / 2
            continue
        sizes, directions = np.linalg.eigh(information)
        estimates, best = estimates + step, float(likelihood)
        inverse = directions / np.maximum(sizes, 1e-10) @ directions.T
        if score @ (step := inverse @ score) < _SETTLED:
            return estimates + step, best, inverse
    return estimates, best, inverse


def _errors(inverse: Floats) -> Floats:
    errors = np.sqrt(np.diag(inverse))
    return np.where(errors < _MAX_ERROR, errors, np.nan)


def _clock(follow_up: FollowUp) -> Floats:
    """At each row's event, the share who had had one before it by Kaplan-Meier, less its mean."""
    pooled = _RiskSets(follow_up, np.arange(len(follow_up.ends)))
    at_risk = pooled.sums(np.ones((len(follow_up.ends), 1)))[pooled.tie, 0]
    free = np.r_[1, np.cumprod(1 - 1 / (at_risk - np.arange(len(at_risk)) + pooled.tie))][pooled.tie]
    clock = np.zeros(len(follow_up.ends))
    clock[pooled.ended] = free.mean() - free
    return clock


def _time_score_test(
    sets: list[_RiskSets], design: Floats, log_risks: Floats, clock: Floats, width: int
) -> tuple[Floats, float]:
    """Grambsch and Therneau's score test, as in R's `cox.zph`: each of the first `width` columns, times the clock.

    Returns the estimates and chi-square.
    """
    _, scores, (plain, once, twice) = _moments(sets, design, log_risks, clock[:, None] ** np.arange(3))
    score = np.r_[scores[0], scores[1, :width]]
    information = np.block([[plain, once[:, :width]], [once[:width], twice[:width, :width]]])
    if not np.isfinite(information).all() or np.linalg.matrix_rank(twice[:width, :width], tol=1e-9) < width:
        return np.full(width, np.nan), np.nan
    step = np.linalg.lstsq(information, score, rcond=1e-10)[0]
    return step[-width:], float(score @ step)
