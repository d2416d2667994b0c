"""The joint draws: what would be lost without each channel, given the log and the experiments.

A channel's effect is `works × real × (carry-over + caused × visits + chance) + bias`. Every other
result is computed from these draws, and is summarised only when it is put in its table.
"""

from dataclasses import dataclass

import numpy as np

from attribution_dag.funnel.effects.conditioning import (
    Gap,
    conditioned,
    spread_levels,
    spread_normals,
)
from attribution_dag.funnel.effects.doubts import Doubts
from attribution_dag.funnel.effects.lift_tests import Observation, Scope
from attribution_dag.funnel.effects.useless import works
from attribution_dag.funnel.model.counterfactual import SwitchedOff


@dataclass(frozen=True)
class JointDraws:
    """Equally likely answers. The last axis of a result is conversions and revenue."""

    lost: SwitchedOff
    source: np.ndarray
    """Each draw's row in the posterior."""
    doubts: Doubts
    channels: np.ndarray
    """What is lost with one channel off, as (draw, channel, 2)."""
    total: np.ndarray
    """What is lost with every ad off, as (draw, 2)."""

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """Return each draw's place among some evenly spread rows of the posterior."""
        return self.source * len(rows) // self.lost.draws.shape[2]

    def within(self, scope: Scope) -> np.ndarray:
        """Return the draws of the conversions that a channel adds on a test's dates and users."""
        c = scope.channel
        whole, part = (
            self.doubts.real[:, c] * _between(each[:, self.source], self.doubts.caused[:, c])
            for each in (self.lost.by_channel[:, c], scope.expected)
        )
        return part + scope.seen * (self.channels[:, c, 0] - whole)

    def extended(
        self, results: np.ndarray, rows: np.ndarray, channel: np.ndarray, usual_slope: np.ndarray
    ) -> np.ndarray:
        """Return the joint draws, as (draw, result, 2), of results that each belong to a channel.

        `results` is (click bound, result, row, 2), under only these rows of the posterior because
        they are costly. Between rows each follows its channel's effect as it does across them.
        Chance and bias scale it in step with that effect, or by its usual slope if there is none.
        """
        caused, real = (share[:, channel, None] for share in (self.doubts.caused, self.doubts.real))
        effects = self.lost.draws[:, :, rows][:, channel]
        x, y = (_between(each[..., 0], caused.mean(0)) for each in (effects, results))
        ratio, slope = (
            (((each * y).sum(1) + 1e-9 * usual_slope) / ((each * each).sum(1) + 1e-9))[:, None]
            for each in (x, x - x.mean(1, keepdims=True))
        )
        modelled = real * _between(
            self.lost.draws[:, channel].swapaxes(1, 2)[:, self.source], caused
        )
        own, effect = (
            real * _between(each.swapaxes(1, 2)[:, self.nearest(rows)], caused)
            for each in (results, effects)
        )
        return own + slope * (modelled - effect) + ratio * (self.channels[:, channel] - modelled)


def joint_draws(
    lost: SwitchedOff,
    doubts: Doubts,
    observed: dict[int, Observation],
    totals: np.ndarray,
    rng: np.random.Generator,
) -> JointDraws:
    """`totals` are the log's conversions and revenue, which no effect can exceed."""
    caused, real = doubts.caused, doubts.real
    source = np.arange(len(caused)) * lost.draws.shape[2] // len(caused)
    spread, error = lost.draws[:, :-1].std(2), np.sqrt(lost.variance[:, :-1])
    # Who converted moves the fit too, so the two standard errors add rather than their squares.
    luck = _between(np.sqrt(error * (error + 2 * spread)), caused[..., None])
    worth = totals / totals[0]
    chance = real[..., None] * np.hypot(luck, doubts.misfit[:, None] * worth)
    bias_unit = np.hypot(_between((spread + error)[..., 0], caused), doubts.misfit)
    effects = _between(lost.by_channel.swapaxes(1, 2)[:, source], caused)
    mean, levels = _between(lost.by_channel.mean(2), caused), spread_levels(rng, caused.shape)
    working = works(effects, mean, bias_unit, doubts.reached, levels)
    chance, gaps = chance * working[..., None], {}
    for c, test in observed.items():
        expected = (real * working)[:, c] * _between(test.expected[:, source], caused[:, c])
        gaps[c] = Gap(test.lift - expected, test.error)
        # An experiment must be able to move even a channel that the log saw nothing of.
        bias_unit[:, c] = np.maximum(bias_unit[:, c], 1)
    kept, errors = conditioned(chance[..., 0], bias_unit, gaps, rng)

    source, working, chance = source[kept], working[kept], chance[kept]
    doubts = doubts._replace(caused=caused[kept], real=real[kept])
    # Revenue also has a chance in what the orders were worth, which no count of them settles.
    in_worth = np.sqrt(np.maximum(chance**2 - (chance[..., :1] * worth) ** 2, 0))
    errors = errors[..., None] * worth + in_worth * spread_normals(rng, errors.shape)[..., None]
    found = lost.draws.swapaxes(1, 2)[:, source]
    modelled = doubts.real[..., None] * _between(found[:, :, :-1], doubts.caused[..., None])
    channels = np.minimum(working[..., None] * modelled + errors, np.abs(totals))

    sizes = np.abs(_between(lost.by_channel.mean(2), caused.mean(0)))
    visits = np.abs(found[1, :, :-1, 0] - found[0, :, :-1, 0])
    total = _overall(doubts.real, sizes) * _between(
        found[:, :, -1], _overall(doubts.caused, visits)
    )
    total += _slopes_of_total(lost, caused.mean(0)) @ (channels - modelled)
    doubts = doubts._replace(real=doubts.real * working)
    return JointDraws(lost, source, doubts, channels, np.minimum(total, np.abs(totals)))


def _between(bounds: np.ndarray, caused: np.ndarray) -> np.ndarray:
    """Go this share of the way from the first click bound to the second."""
    carry_over, visits_too = bounds
    return carry_over + caused * (visits_too - carry_over)


def _overall(shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.average(shares, 1, sizes + 1e-12, keepdims=True)


def _slopes_of_total(lost: SwitchedOff, caused: np.ndarray) -> np.ndarray:
    """Return how much of a change in each channel reaches the total: less where they overlap."""
    overall = _overall(caused[None], np.abs(lost.visits_worth[:-1, 0]))
    rows = _between(lost.draws[..., 0], np.append(caused, overall)[:, None])
    rows = rows - rows.mean(1, keepdims=True)
    # Where the posterior does not say, the channels add up.
    return 1 + np.linalg.lstsq(rows[:-1].T, rows[-1] - rows[:-1].sum(0), rcond=1e-6)[0]
