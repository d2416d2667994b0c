"""A figure with its 95% interval, as every method gives it."""

from typing import Any, NamedTuple

import numpy as np

Z95 = 1.959964
"""Standard errors on each side of a normal 95% interval."""

ERRORS_TO_DETECT = Z95 + 0.841621
"""The interval of an effect of so many standard errors is clear of zero four times in five."""


class Estimate(NamedTuple):
    """The three parts are numbers, or arrays of one shape for several figures at once."""

    mean: Any
    low: Any
    high: Any

    @classmethod
    def of_draws(cls, draws: np.ndarray, axis: int = 0) -> Estimate:
        """Summarise draws, which run along this axis."""
        return cls(draws.mean(axis), *np.quantile(draws, [0.025, 0.975], axis=axis))
