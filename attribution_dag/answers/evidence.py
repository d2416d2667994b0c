"""How well each figure is known. This is decided here, and everything that is shown follows it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from attribution_dag.credit import BASELINE
from attribution_dag.estimate import Estimate
from attribution_dag.methods import CAUSAL

EXPERIMENT, MODEL, UNKNOWN, DESCRIPTIVE = "experiment", "model", "unknown", "descriptive"

USUAL_LIFT = 0.15
"""The share of its conversions reached that a working channel adds, on average under our prior."""

LARGEST_RATIO = 10
"""A wide range that is clear of zero still gives no size if its ends are this many times apart."""


class Judgement(NamedTuple):
    """A figure's evidence. Only `unknown` has a reason, which is one of these:

    unmeasured:   the method gave no figure
    failed_gate:  the fit failed a gate, and no experiment stands behind the figure
    doubted:      the same, for a check of this channel alone
    contradicted: the withheld ads give a range that misses the model's
    weak:         the method rests on an experiment alone, and that is too small
    wide:         the range is too wide to act on
    """

    evidence: str
    reason: str = ""


def too_wide(estimate: Estimate, reached: float) -> bool:
    """Whether a range neither rules out a usual gain, nor shows a gain of roughly known size.

    How far it reaches below zero does not matter: harm and no effect call for the same action.
    """
    low, high, usual = estimate.low, estimate.high, USUAL_LIFT * reached
    if high <= usual:
        return False
    return low <= 0 or (high - low > 2 * usual and high > LARGEST_RATIO * low)


def may_harm(effects: pd.DataFrame, reached: pd.Series) -> pd.Series:
    """Mark the channels whose range leaves room for a loss as large as a usual gain."""
    return effects["low"] < -USUAL_LIFT * reached.reindex(effects.index)


def judge_channels(
    credit: pd.DataFrame,
    support: pd.DataFrame,
    failed_gates: Sequence[str] = (),
    doubted: Collection[str] = (),
    contradicted: Collection[str] = (),
) -> pd.DataFrame:
    """Return the `evidence` and `reason` of each row of a credit table.

    `support` has `reached` and `strength` by method and channel. The others are what the checks
    found of the funnel.
    """
    grounds = dict(zip(support.index, support[["reached", "strength"]].to_numpy(), strict=True))

    def judge(method: str, channel: str, *ends: float) -> Judgement:
        if method not in CAUSAL:
            return Judgement(DESCRIPTIVE)
        if np.isnan(ends).any():
            return Judgement(UNKNOWN, "unmeasured")
        reached, strength = grounds.get((method, channel), (0, 0))
        if method != "funnel":
            fault = "weak" if strength < 1 else ""
        elif channel in contradicted:
            fault = "contradicted"
        else:
            fault = "" if strength >= 1 else _fault(failed_gates, channel in doubted)
        return _judge(Estimate(*ends), reached, strength >= 1, fault)

    rows = credit[["method", "channel", "incremental", "incremental_low", "incremental_high"]]
    judged = [judge(*row) for row in rows.itertuples(index=False)]
    return pd.DataFrame(judged, credit.index, Judgement._fields, "str")


def judge_total(
    total: Estimate, conversions: float, channels: pd.DataFrame, failed_gates: Sequence[str]
) -> Judgement:
    """Judge the effect of all ads together. `channels` are the funnel's rows, already judged."""
    channels = channels.drop(BASELINE, errors="ignore")
    randomised = bool((channels["evidence"] == EXPERIMENT).all())
    # A channel that failed a check spoils the total if it could move it out of its range.
    suspect = channels.loc[channels["reason"].isin(["doubted", "contradicted"]), "incremental"]
    spoilt = not total.low <= total.mean - suspect.sum() <= total.high
    return _judge(
        total, conversions, randomised, "" if randomised else _fault(failed_gates, spoilt)
    )


def _fault(failed_gates: Sequence[str], doubted: bool) -> str:
    return "failed_gate" if failed_gates else "doubted" if doubted else ""


def _judge(estimate: Estimate, reached: float, randomised: bool, fault: str) -> Judgement:
    if fault or too_wide(estimate, reached):
        return Judgement(UNKNOWN, fault or "wide")
    return Judgement(EXPERIMENT if randomised else MODEL)
