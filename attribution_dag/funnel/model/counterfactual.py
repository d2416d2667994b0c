"""What would have happened with other ads, without simulating anything.

For a conversion, r = L(history up to it | other ads) / L(that history | the real ads). Summed over
conversions, r estimates how many the other ads would have brought. A blanked ad keeps its place in
time, as a public-service ad would. The last axis of a result is conversions and revenue.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from attribution_dag import ragged
from attribution_dag.funnel.data.journeys import subset
from attribution_dag.funnel.model.likelihood import log_likelihoods
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steps import Edit, Stepper
from attribution_dag.parallel import Mapper

SHARD = 512  # Converting users in one task. Fixed, so sums never depend on the number of workers.
MOST_HISTORIES = 12  # Of one user.


class Change(NamedTuple):
    """Some channels' ads at a multiple of their volume.

    A log cannot tell whether a paid click's visit would have happened anyway, so there are two
    click bounds. With `visits_too` it would not have. Without, only the click's carry-over counts.
    """

    channels: tuple[int, ...]
    multiplier: float
    visits_too: bool


class Gains(NamedTuple):
    """`draws` is (change, draw, 2). `variance` is (change, 2), from who happened to convert."""

    draws: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class SwitchedOff:
    """What is lost with each channel off, and in one more row with all of them off.

    `draws` is (click bound, row, draw, 2), and `variance` is (click bound, row, 2).
    """

    draws: np.ndarray
    variance: np.ndarray

    @property
    def by_channel(self) -> np.ndarray:
        """The conversions lost, as (click bound, channel, draw)."""
        return self.draws[:, :-1, :, 0]

    @property
    def visits_worth(self) -> np.ndarray:
        """What the clicks' own visits add to each row, as (row, 2)."""
        carry_over, visits_too = self.draws
        return (visits_too - carry_over).mean(1)


class Histories:
    """Some users' histories up to their conversions, with the real ads' likelihood."""

    def __init__(
        self, model: Model, coefficients: np.ndarray, cap: float, stepper: Stepper
    ) -> None:
        self.model, self.coefficients, self.cap, self.stepper = model, coefficients, cap, stepper
        journeys = stepper.journeys
        moments = np.flatnonzero(journeys.moments.converts)
        held = journeys.conversion_moment >= 0
        values = held * (0.0 if journeys.conversion_value is None else journeys.conversion_value)
        at = np.searchsorted(moments, journeys.conversion_moment)
        worth = np.stack([np.bincount(at, w, len(moments)) for w in (held, values)], 1)
        standing, self.worth = stand_ins(journeys.moments.user[moments], worth)
        self.moment = moments[standing]
        self.user = journeys.moments.user[self.moment]
        steps = stepper.pack(self.user, self.moment)
        self.real = log_likelihoods(model, steps, coefficients)

    def ratios(self, which: np.ndarray, edit: Edit, clicks: np.ndarray | None = None) -> np.ndarray:
        """Return r as (draw, history), truncated so that no single history decides a total.

        `clicks` multiplies the rate of each type of click.
        """
        steps, more = self.stepper.counterfactual(
            self.user[which], self.moment[which], edit, clicks
        )
        gap = log_likelihoods(self.model, steps, self.coefficients) + more - self.real[:, which]
        return np.exp(np.minimum(gap, np.log(self.cap))).astype(float)

    def variance(self, which: np.ndarray, gain: np.ndarray) -> np.ndarray:
        """Return the sum of users' squared gains, in conversions and in revenue.

        Revenue also depends on which orders were the ones gained: each is, wholly, or is not.
        """
        by_user = [np.bincount(self.user[which], gain * worth) for worth in self.worth[which].T]
        orders, revenue = self.worth.T
        unusual = (revenue - orders * revenue.sum() / max(orders.sum(), 1))[which]
        chance = np.minimum(np.abs(gain), 1)
        return np.sum(np.square(by_user), 1) + np.array([0, chance * (1 - chance) @ unusual**2])


def stand_ins(user: np.ndarray, worth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the conversions whose histories are computed, and the worth that each stands for.

    Each history repeats the one before, so all of a frequent buyer's would cost the square of their
    number. The first stands for itself, and the rest are cut into equal runs, each with its middle.
    """
    lengths, counts = np.unique(user, return_counts=True)[1], worth[:, 0] > 0
    rank = ragged.so_far(counts, lengths) - 1
    total = np.repeat(rank[np.cumsum(lengths) - 1], lengths)
    runs = np.minimum(total, MOST_HISTORIES - 1)
    run = np.where(rank > 0, 1 + (rank - 1) * runs // np.maximum(total, 1), 0)
    first, before = np.flatnonzero(ragged.changes(user, run)), np.cumsum(counts) - counts
    size = np.add.reduceat(counts, first, dtype=int)
    middle = np.searchsorted(np.cumsum(counts), before[first] + (size + 1) // 2)
    return np.where(size > 0, middle, first), np.add.reduceat(worth, first)


def converter_shards(stepper: Stepper) -> Iterator[tuple[np.ndarray, Stepper]]:
    """Yield the users who converted, some at a time, with where their ads were."""
    converters = np.flatnonzero(stepper.journeys.converted)
    for start in range(0, len(converters), SHARD):
        part, ads = subset(stepper.journeys, converters[start : start + SHARD])
        yield ads, stepper.over(part)


def histories_under(stepper: Stepper, model: Model, draws: np.ndarray) -> partial[Histories]:
    """Return what makes a shard's histories, with the cap that suits the whole log."""
    cap = max(20.0, np.sqrt(stepper.journeys.moments.converts.sum()))
    return partial(Histories, model, model.coefficients(draws), cap)


def switch_off(stepper: Stepper, model: Model, draws: np.ndarray, mapper: Mapper) -> SwitchedOff:
    """Switch each channel off, and then all of them, under each draw of the parameters."""
    every = tuple(range(len(model.design.vocabulary.channels)))
    changes = [Change(off, 0, bound) for bound in (False, True) for off in (*zip(every), every)]
    found = gains(stepper, model, draws, changes, mapper)
    return SwitchedOff(-found.draws.reshape(2, -1, len(draws), 2), found.variance.reshape(2, -1, 2))


def gains(
    stepper: Stepper, model: Model, draws: np.ndarray, changes: list[Change], mapper: Mapper
) -> Gains:
    """Return what each change would have gained, under each draw of the parameters."""
    words = model.design.vocabulary
    clicked = set(words.channel_of[list(words.clicks)])
    # Without clicks the two bounds are one.
    plain = [
        c._replace(visits_too=c.visits_too and not clicked.isdisjoint(c.channels)) for c in changes
    ]
    distinct = list(dict.fromkeys(plain))
    task = partial(_gains, histories_under(stepper, model, draws), distinct)
    parts = mapper(task, [shard for _, shard in converter_shards(stepper)])
    place = [distinct.index(change) for change in plain]
    return Gains(*(np.sum(arrays, 0)[place] for arrays in zip(*parts, strict=True)))


def _gains(open_histories: partial[Histories], changes: list[Change], stepper: Stepper) -> Gains:
    histories, ads, design = open_histories(stepper), stepper.journeys.ads, stepper.design
    words, clicks, ad_user = design.vocabulary, list(design.vocabulary.clicks), ads.user
    found = Gains(np.zeros((len(changes), len(histories.real), 2)), np.zeros((len(changes), 2)))
    for i, (channels, multiplier, visits_too) in enumerate(changes):
        changed = np.isin(words.channel_of, channels) & words.marks("impression", "click")
        strength, number = np.where(changed, multiplier, 1.0), np.ones(len(changed))
        if visits_too:  # The number of clicks changes, and each leaves behind what it did.
            number[clicks], strength[clicks] = strength[clicks], 1.0 * (strength[clicks] > 0)
        touched = np.isin(histories.user, ad_user[changed[ads.type]])
        which = np.flatnonzero(touched | (number != 1).any())
        if not len(which) or multiplier == 1:
            continue
        scale = np.ones(len(design.features))
        for f, feature in enumerate(design.features):
            if feature.causal:
                scale[f] = strength[feature.ad_type]
            elif feature.term == "click habit":
                # More clicks for everyone say nothing about a habit, which would compound them.
                scale[f] = number[feature.ad_type]
        gain = histories.ratios(which, Edit(scale), number[clicks]) - 1
        found.draws[i] = gain @ histories.worth[which]
        found.variance[i] = histories.variance(which, gain.mean(0))
    return found
