"""Kaplan-Meier, log-rank and Cox, through statsmodels."""

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from lb_assets.cohort.linear import centred_within
from lb_assets.cohort.outcomes.people import Floats

Flags = NDArray[np.bool_]
_MAX_ERROR = 20  # of a log hazard ratio; beyond it, the likelihood has no maximum


@dataclass(frozen=True)
class CoxFit:
    """For each term, NaN where it cannot be estimated. `p` is the likelihood-ratio test of them all."""

    log_ratios: Floats
    errors: Floats
    p: float


def kaplan_meier(durations: Floats, events: Flags) -> pl.DataFrame:
    """One row for the start, and one for each time at which somebody leaves."""
    times, leaving = np.unique(durations, return_inverse=True)
    survival = np.ones(len(times))
    if events.any():
        with np.errstate(invalid="ignore", divide="ignore"):
            curve = SurvfuncRight(durations, events.astype(int))
        survival = np.r_[1, curve.surv_prob][np.searchsorted(curve.surv_times, times, side="right")]
    left, had_event = np.bincount(leaving), np.bincount(leaving, events).astype(np.int64)
    return pl.DataFrame(
        {
            "time": np.r_[0.0, times],
            "at_risk": np.r_[len(durations), left[::-1].cumsum()[::-1]],
            "events": np.r_[0, had_event],
            "censored": np.r_[0, left - had_event],
            "survival": np.r_[1.0, survival],
        }
    )


def median_survival(curve: pl.DataFrame) -> float | None:
    """None if it is not reached."""
    return next(iter(curve.filter(pl.col("survival") <= 0.5 + 1e-12)["time"]), None)


def log_rank(durations: Floats, events: Flags, groups: list[str]) -> float:
    try:
        statistic, _ = survdiff(durations, events.astype(int), np.array(groups))
    except np.linalg.LinAlgError:
        return np.nan
    return float(special.chdtrc(len(set(groups)) - 1, statistic))


def cox(durations: Floats, events: Flags, terms: Floats, covariates: Floats, strata: Floats) -> CoxFit:
    """With Efron's ties, and a baseline hazard for each stratum. `covariates` may be redundant."""
    width = terms.shape[1]
    failed = CoxFit(np.full(width, np.nan), np.full(width, np.nan), np.nan)
    terms, covariates = centred_within(terms, strata), centred_within(covariates, strata)
    directions, sizes, _ = np.linalg.svd(covariates, full_matrices=False)
    basis = directions[:, sizes > 1e-8] * np.sqrt(len(durations))
    design = np.column_stack([terms, basis])
    if np.linalg.matrix_rank(design, tol=1e-8) < design.shape[1]:
        return failed

    def model(columns: Floats) -> PHReg:
        return PHReg(durations, columns, status=events.astype(int), strata=strata, ties="efron")

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # a fit that diverges shows in its standard errors
        try:
            full = model(design).fit(maxiter=25)
            reduced = model(basis).fit(maxiter=25).llf if basis.size else full.model.loglike(np.zeros(width))
        except np.linalg.LinAlgError:
            return failed
        errors = np.where(full.bse[:width] < _MAX_ERROR, full.bse[:width], np.nan)
        p = special.chdtrc(width, np.maximum(2 * (full.llf - reduced), 0))
    return CoxFit(np.where(np.isfinite(errors), full.params[:width], np.nan), errors, float(p))
