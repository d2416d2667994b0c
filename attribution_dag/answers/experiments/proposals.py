"""The best test of each channel, and the channels in the order in which to test them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from attribution_dag.answers.evidence import EXPERIMENT, UNKNOWN
from attribution_dag.answers.experiments.power import detectable_loss
from attribution_dag.answers.experiments.traffic import (
    FEWEST_CONVERSIONS,
    WEEKS,
    ChannelTraffic,
    Traffic,
    Window,
)
from attribution_dag.answers.experiments.worth import (
    Belief,
    belief_in,
    going_rate,
    value_of_information,
)
from attribution_dag.estimate import ERRORS_TO_DETECT
from attribution_dag.funnel.results import Response

SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
LARGEST_LOSS = 0.5
"""A test must detect a channel that causes this share of the conversions that follow its ads."""

HORIZON_WEEKS, HORIZON_TABLES = 52, 4
"""How long a result guides the spend: a year, the test included, or so many path tables."""

NEARLY = 0.05
"""A smaller test is preferred if it falls short of the best by less than this share."""

MONEY, CONVERSIONS = "money", "conversions"
SHORT_LOG, FEW_CONVERSIONS, TOO_NOISY = "short_log", "few_conversions", "too_noisy"


class Proposal(NamedTuple):
    """A row of experiments.csv. docs/experiments.md says what each column means."""

    channel: str
    holdout_share: float
    weeks: float
    detectable_lift: float
    conversions_forgone: float
    conversions_forgone_high: float
    design: str
    detectable_conversions: float
    settles: float
    costs: float
    unit: str
    evidence: str

    @property
    def pays(self) -> bool:
        """Whether it is expected to gain more than it costs, by at least one of its unit."""
        return self.settles >= self.costs + 1


@dataclass(frozen=True)
class Experiments:
    """The tests that a run proposes.

    table:      experiments.csv, the best test first
    untestable: the reason by channel, for those with no feasible test
    funnel:     whether the funnel ran, which it must to take a lift test
    end:        the log's last time, or None for a path table
    """

    table: pd.DataFrame
    untestable: dict[str, str]
    funnel: bool
    end: str | None

    @property
    def proposals(self) -> list[Proposal]:
        return [Proposal(*row) for row in self.table.itertuples(index=False)]


class _Option(NamedTuple):
    """A feasible test. `loss` is as in `detectable_loss`."""

    share: float
    window: Window
    loss: float

    @property
    def detectable(self) -> float:
        """The least effect that it would detect, as the channel's conversions in the whole log."""
        return self.loss * self.window.conversions / self.window.effect


def propose(
    traffic: Traffic, effects: pd.DataFrame, response: Response | None, order_value: float | None
) -> Experiments:
    """Design a test for each channel, given `Results.effects` and the funnel's joint draws."""
    spend = {channel: amount for channel, amount in traffic.spend.items() if amount > 0}
    beliefs = {
        channel: belief_in(channel, own.following, effects, response)
        for channel, own in traffic.channels.items()
        if own.windows or channel in spend
    }
    rate = going_rate(beliefs, spend, order_value)
    proposals, untestable = [], {}
    for channel, own in traffic.channels.items():
        if not (options := list(_feasible(own))):
            untestable[channel] = _obstacle(own, traffic.weeks)
            continue
        belief, price = beliefs[channel], rate * spend.get(channel, 0)
        option, settles, costs = _best(options, belief, price, traffic.weeks)
        share, window, loss = option
        likely, most = window.effect * np.maximum([belief.effects.mean(), belief.high], 0)
        if belief.guessed:  # A guess bounds nothing, but an ad cannot cause what came before it.
            most = max(most, window.following)
        each = (order_value or 1 / rate) if price else 1
        proposal = Proposal(
            channel=channel,
            holdout_share=share,
            weeks=window.weeks,
            detectable_lift=loss / (1 - loss),
            conversions_forgone=share * likely,
            conversions_forgone_high=share * most,
            design=own.design,
            detectable_conversions=(1 - share) * loss * window.conversions,
            settles=settles * each,
            costs=costs * each,
            unit=MONEY if price else CONVERSIONS,
            evidence=effects["evidence"].get(channel, UNKNOWN),
        )
        proposals.append(proposal)
    table = pd.DataFrame(sorted(proposals, key=_rank), columns=Proposal._fields)
    table = table.astype(Proposal.__annotations__)
    return Experiments(table, untestable, response is not None, traffic.end)


def _feasible(traffic: ChannelTraffic) -> Iterator[_Option]:
    for window in traffic.windows:
        for share in SHARES:
            if share * window.following >= FEWEST_CONVERSIONS:
                loss = detectable_loss(window, share)
                if 0 < loss * window.conversions <= LARGEST_LOSS * window.following:
                    yield _Option(share, window, loss)


def _obstacle(traffic: ChannelTraffic, log_weeks: float | None) -> str:
    most = max((window.following for window in traffic.windows), default=0)
    if most * SHARES[-1] >= FEWEST_CONVERSIONS:
        return TOO_NOISY
    short = log_weeks is not None and log_weeks < WEEKS[0] and not traffic.windows
    return SHORT_LOG if short else FEW_CONVERSIONS


def _best(
    options: list[_Option], belief: Belief, price: float, log_weeks: float | None
) -> tuple[_Option, float, float]:
    """Return a channel's best test, with what it settles and what it costs in conversions."""
    # A test that could detect nothing in the channel's range would leave its reader no wiser.
    sharp = [option for option in options if option.detectable <= belief.high]
    options = sharp or [min(options, key=lambda option: option.detectable)]
    profit = max(belief.effects.mean() - price, 0)
    if not price:  # Without spend, take the channel to be just worth what is now believed of it.
        belief, price = Belief.of_effects(belief.effects), belief.effects.mean()
    judged = []
    for option in options:
        share, window, _ = option
        logs = (HORIZON_WEEKS - window.weeks) / log_weeks if log_weeks else HORIZON_TABLES
        settles = logs * value_of_information(belief, price, option.detectable / ERRORS_TO_DETECT)
        judged.append((option, settles, share * window.effect * profit))
    best = max(settles - costs for _, settles, costs in judged)
    enough = best - NEARLY * max(abs(best), 1)
    good = [each for each in judged if each[1] - each[2] >= enough]
    return min(good, key=lambda each: each[0].share * each[0].window.effect)


def _rank(test: Proposal) -> tuple[bool, bool, bool, float, float]:
    """Tests that pay come first: those of unsettled channels, and of those the ones with spend."""
    settled, loss = test.evidence == EXPERIMENT, test.costs - test.settles
    return not test.pays, settled, test.unit != MONEY, loss, test.detectable_lift
