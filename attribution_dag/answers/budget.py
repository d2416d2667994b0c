"""What the next unit of spend buys, and a better split of the same budget.

Spend is taken to buy exposure at today's price, and the channels' curves are taken to add up.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from attribution_dag.answers.evidence import UNKNOWN
from attribution_dag.errors import Unsupported
from attribution_dag.estimate import Estimate
from attribution_dag.funnel.results import Response

LARGEST_STEP = 0.5
"""How far a channel that works may grow or shrink. Further out, prices and overlaps change."""

CAUTIONS = (1.0, 2.0)
"""Standard deviations taken off a plan's gain. The second is tried if the first plan may lose."""

CURVE_POINTS = 25


@dataclass(frozen=True)
class Plan:
    """A split of the same budget. `conversions` and `value` are its gains.

    channels: spend, multiplier, planned, limit and conversions (the expected change), by channel.
    """

    channels: pd.DataFrame
    conversions: Estimate
    value: Estimate | None

    @property
    def moved(self) -> float:
        return float((self.channels["planned"] - self.channels["spend"]).clip(lower=0).sum())


@dataclass(frozen=True)
class CurvePoints:
    """The conversions that one channel adds, against having none of its ads.

    `conversions` has a figure for each of `multipliers`, which end where the data does.
    """

    multipliers: np.ndarray
    conversions: Estimate
    today: Estimate
    planned_multiplier: float
    planned: Estimate


@dataclass(frozen=True)
class Budget:
    """What a run says about spend. It has either a `plan` or the `reason` that it has none.

    marginal_returns: mean, low and high by paid channel; None without the funnel or without spend
    curves:           by channel, for those that are known to help or harm
    """

    plan: Plan | None
    reason: str | None
    marginal_returns: pd.DataFrame | None
    curves: dict[str, CurvePoints]


@dataclass(frozen=True)
class Curves:
    """Changes from today, as (draw, channel, multiplier)."""

    grid: np.ndarray
    draws: np.ndarray

    def at(self, multipliers: np.ndarray, *, slope: bool = False) -> np.ndarray:
        """Return the draws of each channel's curve at its own multiplier."""
        from scipy.interpolate import CubicSpline  # Slow to import, and rules never need it.

        weights = CubicSpline(self.grid, np.eye(len(self.grid)))(multipliers, int(slope))
        return np.einsum("...m,...m->...", self.draws, weights)

    def total(self, multipliers: np.ndarray) -> Estimate:
        return Estimate.of_draws(self.at(multipliers).sum(axis=1))


def recommend(response: Response | None, effects: pd.DataFrame, preset: str) -> Budget:
    """Return a run's budget, given the funnel's response, if it ran, and `Results.effects`."""
    if response is None:
        reason = "No budget is recommended, because only the funnel tells what more spend would do."
        return Budget(None, reason, None, {})
    paid = effects[effects["spend"] > 0]
    plan, refusal = None, None
    if paid.empty:
        refusal = "Add spend (--spend, or a cost column) to get returns and a recommended budget."
    elif preset == "paper":
        refusal = "The paper's clock misjudges ads. Use the default preset for this."
    else:
        try:
            plan = reallocate(response, effects)
        except Unsupported as why:
            refusal = str(why)
    measurable = effects.index[effects["direction"] != "unclear"]
    curves = {channel: _curve_points(response, effects, channel, plan) for channel in measurable}
    return Budget(plan, refusal, None if paid.empty else marginal_returns(response, paid), curves)


def curves_of(response: Response, effects: pd.DataFrame, *, revenue: bool = False) -> Curves:
    """Return the curves of the channels in `effects`."""
    outcome = response.value if revenue else response.conversions
    assert outcome is not None
    places = [response.channels.index(channel) for channel in effects.index]
    return Curves(response.multipliers, outcome[:, places])


def returns_on_spend(effects: pd.DataFrame, column: str) -> pd.DataFrame:
    """Divide each paid channel's answer, from this column of the credit table, and its spend."""
    paid, value = (
        effects[effects["spend"] > 0],
        "value" if column == "credit" else f"{column}_value",
    )
    conversions = paid[["mean", "high", "low"]]  # The most conversions give the lowest cost.
    costs = conversions.where(conversions > 0).rdiv(paid["spend"], axis=0)
    revenue = paid.reindex(columns=[value, f"{value}_low", f"{value}_high"])
    table = pd.concat([costs, revenue.div(paid["spend"], axis=0)], axis=1)
    names = [f"{name}{end}" for name in ("cost", "roas") for end in ("", "_low", "_high")]
    return table.set_axis(names, axis=1)


def marginal_returns(response: Response, effects: pd.DataFrame) -> pd.DataFrame:
    """Return, by channel, the revenue (or without it, conversions) from one more unit of spend."""
    curves = curves_of(response, effects, revenue=response.value is not None)
    slopes = Estimate.of_draws(curves.at(np.ones(len(effects)), slope=True))
    table = pd.DataFrame(slopes._asdict(), index=effects.index)
    return table.div(effects["spend"].where(effects["spend"] > 0), axis=0)


def reallocate(response: Response, effects: pd.DataFrame) -> Plan:
    """Split the same budget for more conversions, or raise Unsupported with the reason not to.

    `effects` is the funnel's rows of the credit table, by channel, with their evidence.
    """
    effects = effects.reindex(response.channels).assign(limit=response.limit).query("spend > 0")
    if len(effects) < 2:
        raise Unsupported("Moving money needs the spend of at least two channels.")
    # Among many useless channels, one always looks good by chance: only proven ones may grow.
    unknown = effects["evidence"] == UNKNOWN
    proven = ~unknown & (effects["incremental_low"] > 0)
    if not proven.any():
        raise Unsupported("No paid channel is known to add conversions, so none should get more.")
    if (~unknown).sum() < 2:
        raise Unsupported("Leave the budget for now: only one paid channel's effect is known.")
    limit = effects["limit"].clip(1, 1 + LARGEST_STEP)
    # An unknown channel stays as it is, because a cut would be as much of a guess as a rise.
    bounds = np.column_stack([proven * (1 - LARGEST_STEP) + unknown, limit.where(proven, 1)])

    curves = _no_gain_from_cuts(curves_of(response, effects), effects)
    for caution in CAUTIONS:
        multipliers = _best_split(curves, effects["spend"].to_numpy(), bounds, caution)
        conversions = curves.total(multipliers)
        if conversions.low > 0 and conversions.mean >= 1:
            break
    else:
        raise Unsupported(
            "No other split of this budget is clearly better than today's, "
            "within the exposure that the data has seen."
        )
    value = None
    if response.value is not None:
        revenue = _no_gain_from_cuts(curves_of(response, effects, revenue=True), effects)
        value = revenue.total(multipliers)
    channels = effects[["spend"]].assign(
        multiplier=multipliers,
        planned=effects["spend"] * multipliers,
        limit=limit,
        conversions=curves.at(multipliers).mean(axis=0),
    )
    return Plan(channels, conversions, value)


def _curve_points(
    response: Response, effects: pd.DataFrame, channel: str, plan: Plan | None
) -> CurvePoints:
    curves = curves_of(response, effects.loc[[channel]])
    off = curves.at(np.zeros(1))

    def added(multipliers: np.ndarray) -> Estimate:
        # A lone channel's curve broadcasts over all the multipliers.
        return Estimate.of_draws(curves.at(multipliers) - off)

    def added_at(multiplier: float) -> Estimate:
        return Estimate(*(part.item() for part in added(np.array([multiplier]))))

    limit = response.limit[response.channels.index(channel)]
    multipliers = np.linspace(0, np.clip(limit, 1, response.multipliers[-1]), CURVE_POINTS)
    planned = plan.channels["multiplier"].get(channel, 1.0) if plan else 1.0
    return CurvePoints(multipliers, added(multipliers), added_at(1.0), planned, added_at(planned))


def _no_gain_from_cuts(curves: Curves, effects: pd.DataFrame) -> Curves:
    """An estimate below zero is noise unless its interval is too, so promise nothing from it."""
    harmless = (effects["incremental_high"] >= 0).to_numpy()
    windfall = curves.draws.mean(axis=0).clip(min=0) * (curves.grid < 1) * harmless[:, None]
    return replace(curves, draws=curves.draws - windfall)


def _best_split(
    curves: Curves, spend: np.ndarray, bounds: np.ndarray, caution: float
) -> np.ndarray:
    """Climb from today's split to the multipliers with the best cautious gain."""
    from scipy.optimize import minimize

    share, unit = spend / spend.sum(), np.abs(curves.draws.mean(axis=0)).max()

    def loss(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        gains, slopes = curves.at(multipliers).sum(axis=1), curves.at(multipliers, slope=True)
        spread = np.hypot(gains.std(), unit / 1000)  # Smooth at today's split, where it is zero.
        spread_slopes = (gains - gains.mean()) @ slopes / len(gains) / spread
        gradient = caution * spread_slopes - slopes.mean(axis=0)
        return (caution * spread - gains.mean()) / unit, gradient / unit

    today = np.ones(len(spend))
    best = minimize(
        loss,
        today,
        jac=True,
        method="SLSQP",
        bounds=bounds,
        constraints={"type": "eq", "fun": lambda split: share @ split - 1, "jac": lambda _: share},
        options={"maxiter": 300, "ftol": 1e-9},
    )
    # Each iterate keeps the budget, so a search that stops early still gives a valid plan.
    return best.x.clip(*bounds.T) if abs(share @ best.x - 1) < 1e-6 else today
