"""Underdamped Langevin dynamics, by the BAOAB splitting of Leimkuhler and Matthews.

A particle rolls on the log density, with friction and random kicks. No step is accepted or
rejected, so the draws have a bias that grows with the step. It is nil for a normal density at any
stable step, and elsewhere it is held down by tuning the step to a small error in the energy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LogDensity = Callable[[np.ndarray], tuple[float, np.ndarray]]

FRICTION = 0.5
SHORTEST, FIRST_STEP, LONGEST = 0.05, 0.25, 0.5
ENERGY_VARIANCE = 1e-3  # Of a step's error, for each dimension.
LARGEST_ERROR, MOST_HALVINGS = 6.0, 4  # A step with a larger error is taken again in halves.


class State(NamedTuple):
    position: np.ndarray
    momentum: np.ndarray
    height: float
    slope: np.ndarray


class Particle:
    """Starts at the origin of a density that is about a unit ball."""

    def __init__(self, density: LogDensity, size: int, rng: np.random.Generator) -> None:
        self.density, self.rng, self.step = density, rng, FIRST_STEP
        self.state = State(np.zeros(size), rng.normal(size=size), *density(np.zeros(size)))
        self.gradients = self.divergences = self._tuned = 0

    def travel(self, time: float, tuning: bool) -> None:
        """Move on for about this long. Crossing a unit ball takes about 2."""
        for _ in range(round(time / self.step)):
            error = self._advance(self.step, MOST_HALVINGS)
            if tuning:
                self._tune(error)

    def _advance(self, step: float, halvings: int) -> float:
        """Take a step, and return the size of its error in the energy, up to `LARGEST_ERROR`."""
        state, error = self._stepped(step)
        if abs(error) < LARGEST_ERROR:
            self.state = state
            return abs(error)
        if halvings:
            before = self.divergences
            self._advance(step / 2, halvings - 1)
            if self.divergences == before:
                self._advance(step / 2, halvings - 1)
        else:  # It has met a wall, and turns back.
            self.state = self.state._replace(momentum=-self.state.momentum)
            self.divergences += 1
        return LARGEST_ERROR

    def _stepped(self, step: float) -> tuple[State, float]:
        old, kept = self.state, np.exp(-FRICTION * step)
        pushed = old.momentum + step / 2 * old.slope
        kicked = kept * pushed + np.sqrt(1 - kept**2) * self.rng.normal(size=len(pushed))
        position = old.position + step / 2 * (pushed + kicked)
        height, slope = self.density(position)
        momentum = kicked + step / 2 * slope
        self.gradients += 1
        # The kick's own energy is no error.
        work = pushed @ pushed - old.momentum @ old.momentum + momentum @ momentum - kicked @ kicked
        return State(position, momentum, height, slope), work / 2 + old.height - height

    def _tune(self, error: float) -> None:
        """Move the step towards the wanted error, by less each time."""
        self._tuned += 1
        excess = min(error**2 / (ENERGY_VARIANCE * len(self.state.position)), 10) - 1
        step = self.step * np.exp(-excess * 0.4 / (self._tuned + 8))
        self.step = float(np.clip(step, SHORTEST, LONGEST))
