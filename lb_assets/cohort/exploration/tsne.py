"""t-SNE (van der Maaten and Hinton 2008), with the repulsion summed on a grid by FFT (Linderman et al. 2019).

On 2,000 samples it takes a fraction of the time of scikit-learn's Barnes-Hut. Points are complex numbers here.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from lb_assets.cohort.arrays import Floats, Indices

Points = NDArray[np.complex64]

_PERPLEXITY = 30
_PHASES = ((60, 12, 0.5), (140, 1, 0.8))  # steps, exaggeration and momentum
_CELL = 0.5  # of the grid; the kernel's width is 1
_MOST_CELLS = 128  # along a side
_MOST_EXACT = 300  # points
_LONGEST_STEP = 5


def tsne(components: Floats) -> Floats:
    """Samples by two coordinates, from samples by principal components. It starts from the first two of those."""
    count = len(components)
    rows, columns, affinities = _affinities(components, min(_PERPLEXITY, (count - 1) // 3))
    starts = np.searchsorted(rows, np.arange(count))
    place = (components[:, :2] * 0.01 / components[:, 0].std()).astype(np.float32, order="C")
    points, gains = place.view(np.complex64).ravel(), np.ones_like(place)
    for steps, exaggeration, momentum in _PHASES:
        velocity = np.zeros_like(place)
        for _ in range(steps):
            apart = points.take(rows) - points.take(columns)
            apart *= affinities / (1 + apart.real**2 + apart.imag**2)
            pull = exaggeration * np.add.reduceat(apart, starts) - _repulsion(points)
            gradient = pull.astype(np.complex64).view(np.float32).reshape(-1, 2)
            gains = np.maximum(np.where(velocity * gradient < 0, gains + 0.2, gains * 0.8), 0.01)
            velocity = momentum * velocity - count / exaggeration * gains * gradient
            place += np.clip(velocity, -_LONGEST_STEP, _LONGEST_STEP, out=velocity)
    return place.astype(float)


def _affinities(x: Floats, perplexity: int) -> tuple[Indices, Indices, NDArray[np.float32]]:
    """The pairs of near samples in both directions, ordered by the first, with affinities that sum to 1."""
    count, own = len(x), np.einsum("ij,ij->i", x, x)
    squares = own - 2 * x @ x.T
    np.fill_diagonal(squares, np.inf)
    near = np.argpartition(squares, 2 * perplexity - 1, axis=1)[:, : 2 * perplexity]
    squares = np.take_along_axis(squares, near, axis=1)
    squares -= squares.min(axis=1, keepdims=True)
    squares /= np.maximum(squares.mean(axis=1, keepdims=True), 1e-12)
    log_precisions = np.zeros((count, 1))
    for step in 4 * 0.5 ** np.arange(14):  # bisection, to the entropy of that perplexity
        exponents = squares * np.exp(log_precisions)
        shares = np.exp(-exponents)
        shares /= (totals := shares.sum(axis=1, keepdims=True))
        entropy = np.log(totals) + (shares * exponents).sum(axis=1, keepdims=True)
        log_precisions += np.where(entropy > np.log(perplexity), step, -step)
    first, second = np.repeat(np.arange(count), near.shape[1]), near.ravel()
    pairs, pair = np.unique(np.r_[first * count + second, second * count + first], return_inverse=True)
    return *np.divmod(pairs, count), (np.bincount(pair, np.tile(shares.ravel(), 2)) / (2 * count)).astype(np.float32)


def _repulsion(points: Points) -> Points:
    """The push of all other points on each. Among many, each is shared out to the four corners of its cell."""
    if len(points) <= _MOST_EXACT:
        apart = points[:, None] - points
        nearness = 1 / (1 + apart.real**2 + apart.imag**2)
        return (apart * nearness**2).sum(axis=1) / (nearness.sum() - len(points))
    place = np.array([points.real - points.real.min(), points.imag - points.imag.min()])
    cell = _CELL * 1.2 ** float(np.ceil(np.log(max(place.max() / (_CELL * (_MOST_CELLS - 2)), 1)) / np.log(1.2)))
    (row, column), (down, right) = np.divmod(place / cell, 1)
    side = 16 * (int(max(row.max(), column.max()) + 1) // 16 + 1)
    corners = (row * side + column).astype(int) + np.array([[0], [1], [side], [side + 1]])
    shares = np.array([(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right])
    density = np.bincount(corners.ravel(), shares.ravel(), side * side).astype(np.float32).reshape(side, side)
    spectrum = fft.fft(fft.fft(density, 2 * side, axis=1), 2 * side, axis=0)
    nearness, push = _kernels(side, cell)
    total = np.vdot(spectrum, spectrum * nearness).real / spectrum.size - len(points)
    field = fft.ifft(fft.ifft(spectrum * push, axis=0, overwrite_x=True)[:side], axis=1)[:, :side]
    return (field.take(corners) * shares).sum(axis=0) / total


@lru_cache(maxsize=2)
def _kernels(side: int, cell: float) -> tuple[Points, Points]:
    """The spectra of one point's nearness and of its push, on a grid that is padded to twice its `side`."""
    steps = fft.fftfreq(2 * side, 1 / (2 * side * cell))
    apart = steps[:, None] + 1j * steps
    nearness = 1 / (1 + np.abs(apart) ** 2)
    return fft.fft2(nearness).astype(np.complex64), fft.fft2(apart * nearness**2).astype(np.complex64)
