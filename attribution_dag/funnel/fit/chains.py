"""Run chains on a density, in coordinates where the posterior is about a unit ball."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from attribution_dag.funnel.fit.langevin import LogDensity, Particle

RIDGE = 30  # Draws' worth of trust in the old axes.
SPACING = 2.0  # The time between draws that leaves those of a unit ball nearly independent.


class Round(NamedTuple):
    """One round of one chain. Parameters are `start + axes @ z`, and the chain moves z."""

    start: np.ndarray
    axes: np.ndarray
    warm_up: int
    draws: int
    seed: int
    spacing: float = SPACING
    """The time that the particle travels between draws."""


class Trace(NamedTuple):
    draws: np.ndarray
    slopes: np.ndarray
    divergent: np.ndarray
    gradients: np.ndarray
    heights: np.ndarray


def scattered(
    density: LogDensity, mode: np.ndarray, axes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a chain's start, drawn in towards the mode while it lies where a rate overflows."""
    offset, floor = 0.5 * axes @ rng.normal(size=len(mode)), density(mode)[0] - 10 * len(mode)
    for _ in range(20):
        with np.errstate(all="ignore"):
            height, slope = density(mode + offset)
        if height > floor and np.isfinite(slope).all():
            break
        offset /= 2
    return mode + offset


def run_round(density: LogDensity, tick: Callable[[], None] | None, task: Round) -> Trace:
    """Sample one round, calling `tick` at each draw."""

    def whitened(z: np.ndarray) -> tuple[float, np.ndarray]:
        height, slope = density(task.start + task.axes @ z)
        return height, slope @ task.axes

    rows = []
    with np.errstate(all="ignore"):  # An overflow counts as too large an error.
        particle = Particle(whitened, len(task.start), np.random.default_rng(task.seed))
        for draw in range(task.warm_up + task.draws):
            divergences, gradients = particle.divergences, particle.gradients
            particle.travel(task.spacing, tuning=draw < task.warm_up)
            z, _, height, slope = particle.state
            diverged, cost = particle.divergences > divergences, particle.gradients - gradients
            rows.append((task.start + task.axes @ z, slope, diverged, cost, height))
            if tick:
                tick()
    return Trace(*map(np.array, zip(*rows[task.warm_up :], strict=True)))


def astray(traces: list[Trace]) -> np.ndarray:
    """Mark the chains that hardly move, or that lie well below the best, as in a lesser mode."""
    moving = np.array([np.mean(np.diff(trace.heights) != 0) > 0.5 for trace in traces])
    if not moving.any():
        return moving
    heights = np.array([trace.heights for trace in traces])
    level, spread = heights.mean(1), np.median(heights[moving].std(1))
    return ~moving | (level < level[moving].max() - 1.5 * spread)


def outvoted(results: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Mark the chains whose (quantity, chain, draw) results differ from those of the main mode.

    That is the mode with the most chains in it, and among equals the highest.
    """
    means, spread = results.mean(2), np.median(results.std(2), 1)
    alike = (np.abs(means[:, None] - means[:, :, None]) <= 0.75 * spread[:, None, None]).all(0)
    return ~alike[np.lexsort((heights.mean(1), alike.sum(1)))[-1]]


def reshape(axes: np.ndarray, draws: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Correct the axes from draws and their gradients in z, even with fewer draws than axes.

    The geometric mean of the draws' covariance and the inverse of the gradients' is exact for a
    normal posterior in every direction that the draws span.
    """
    z = np.linalg.solve(axes, (draws - draws.mean(0)).T)
    slopes = (slopes - slopes.mean(0)).T
    ridge = RIDGE * np.eye(len(axes))
    root = linalg.cholesky(slopes @ slopes.T + ridge, lower=True)
    values, vectors = linalg.eigh(root.T @ (z @ z.T + ridge) @ root)
    return axes @ linalg.solve_triangular(root.T, vectors * values**0.25)
