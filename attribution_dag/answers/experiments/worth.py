"""What knowing a channel's effect is worth: the better decision that a test's result would allow.

The decision is how much of the channel to buy. Money that it does not get buys conversions at the
campaign's going rate, as in the recommended budget, or is kept if that is worth more.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import pandas as pd

from attribution_dag.answers.budget import LARGEST_STEP
from attribution_dag.answers.evidence import EXPERIMENT, MODEL, USUAL_LIFT
from attribution_dag.estimate import Z95
from attribution_dag.funnel.results import Response

GROUPS = 100
"""The draws are sorted by effect and averaged in this many equal groups, which keeps this quick."""

LEVELS = (np.arange(GROUPS) + 0.5) / GROUPS
NORMAL = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
OFF_OR_ON = np.array([0.0, 1.0])


@dataclass(frozen=True)
class Belief:
    """Equally likely effects of a channel over the log's dates, from the least to the greatest.

    `changes` is the change in conversions as (group, multiplier). The multipliers rise from 0.
    A `guessed` belief has no estimate behind it.
    """

    multipliers: np.ndarray
    changes: np.ndarray
    guessed: bool = False

    @classmethod
    def of_effects(cls, effects: np.ndarray) -> Belief:
        """Without a response curve, the only choice is to keep the channel or to drop it."""
        return cls(OFF_OR_ON, np.outer(effects, OFF_OR_ON - 1))

    @property
    def effects(self) -> np.ndarray:
        return -self.changes[:, 0]

    @property
    def high(self) -> float:
        """The top of the effect's 95% range."""
        return float(np.quantile(self.effects, 0.975))

    @property
    def at_the_margin(self) -> float:
        """The conversions that today's spend would buy at the return on its last part."""
        below = np.flatnonzero(self.multipliers < 1)[-1]
        lost = np.maximum(-self.changes[:, below], 0).mean()
        return float(lost / (1 - self.multipliers[below]))


def belief_in(
    channel: str, following: float, effects: pd.DataFrame, response: Response | None
) -> Belief:
    """Follow the channel's evidence in `Results.effects`. `following` is as in its traffic."""
    row = effects.reindex([channel]).iloc[0]
    if row["evidence"] not in (EXPERIMENT, MODEL) and row["reason"] != "wide":
        # Nothing vouches for the figure, so the effect is anything from nothing to what it claims.
        claim = np.nanmax([row["mean"], row["high"], 2 * USUAL_LIFT * following])
        return replace(Belief.of_effects(LEVELS * min(claim, following)), guessed=True)
    if response is None:
        return Belief.of_effects(row["mean"] + NORMAL * (row["high"] - row["low"]) / (2 * Z95))
    place = response.channels.index(channel)
    allowed = response.multipliers <= np.clip(response.limit[place], 1, 1 + LARGEST_STEP) + 1e-9
    draws = response.conversions[:, place, allowed]
    groups = np.array_split(draws[np.argsort(-draws[:, 0], kind="stable")], GROUPS)
    return Belief(response.multipliers[allowed], np.array([group.mean(0) for group in groups]))


def going_rate(
    beliefs: dict[str, Belief], spend: dict[str, float], order_value: float | None
) -> float:
    """Return the conversions that a unit of money is worth elsewhere; 0 if nothing says."""
    paid = sorted((spend[name], beliefs[name].at_the_margin) for name in beliefs if name in spend)
    if not paid:
        return 0.0
    money, conversions = np.sum(paid, axis=0)
    return max(conversions / money, 1 / order_value if order_value else 0)


def value_of_information(belief: Belief, price: float, error: float) -> float:
    """Return the conversions gained, over the log's length, by deciding after a test.

    `price` is what the channel's spend would buy elsewhere, and `error` the standard error with
    which the test measures the effect. With a result y, and u(m) = changes(m) - (m - 1) · price,

        value = E[max over m of E[u(m) | y]] - max over m of E[u(m)]
    """
    gains, effects = belief.changes - (belief.multipliers - 1) * price, belief.effects
    results = np.linspace(effects[0] - 4 * error, effects[-1] + 4 * error, 2 * GROUPS)
    surprise = ((results[:, None] - effects) / error) ** 2 / 2
    chances = np.exp(surprise.min(axis=0) - surprise)  # A sharp test must not underflow.
    chances /= chances.sum(axis=0) * len(effects)
    return max(float((chances @ gains).max(axis=1).sum() - gains.mean(axis=0).max()), 0.0)
