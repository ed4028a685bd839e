"""Weighted logistic regression with a ridge penalty, without the overhead that thousands of small fits would pay."""

import numpy as np
from scipy import optimize, special

from lb_assets.cohort.prediction.arrays import Floats
from lb_assets.cohort.prediction.labels import Labels


def fit_logistic(x: Floats, labels: Labels, penalty: float, *, least: float | None = None) -> tuple[Floats, float]:
    """Coefficients, none below `least`, and the intercept. `penalty` is scikit-learn's 1 / C."""
    design, weights = np.column_stack([x, np.ones(len(x))]), labels.weights
    penalties = np.append(np.full(x.shape[1], penalty), 0)
    signs = np.where(labels.is_case, -1.0, 1.0)
    # Steps in units of each coefficient's curvature converge in a few dozen evaluations.
    step = 1 / np.sqrt(0.1 * weights @ design**2 + penalties)

    def loss(scaled: Floats) -> tuple[float, Floats]:
        beta = scaled * step
        errors = signs * (design @ beta)
        gradient = (weights * signs * special.expit(errors)) @ design + penalties * beta
        return weights @ np.logaddexp(0, errors) + penalties @ beta**2 / 2, gradient * step

    bounds = None if least is None else optimize.Bounds(np.append(least / step[:-1], -np.inf), np.inf)
    found = optimize.minimize(loss, np.zeros(len(step)), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5)
    beta = found.x * step
    return beta[:-1], float(beta[-1])
