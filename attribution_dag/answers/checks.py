"""Whether the answer can be trusted. Each check decides from numbers, and the report words it.

A check returns None when it does not apply. `Results.verdicts` runs them all.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from attribution_dag.credit import BASELINE, rows_of
from attribution_dag.funnel.results import FunnelResults
from attribution_dag.inputs.quality import Quality
from attribution_dag.methods import CAUSAL, DESCRIPTIVE, LIFTS

# fmt: off
# Threshold                   Check        Meaning
TOTAL_TOLERANCE = 1e-5      # adds_up      Rounding may move a total by this share of itself.
MISS_RATE = 0.05            # truth        A 95% interval should miss this often,
MISS_DEVIATIONS = 2         # truth        and chance may add this many standard deviations.
MOST_DIVERGENT = 0.01       # convergence  A larger share of divergent draws can narrow intervals.
LARGEST_MISS = 0.2          # held_out     Errors matter above this share of the conversions,
MISS_P_VALUE = 0.001        # held_out     if chance explains them less often than this.
LARGEST_RMSE_RATIO = 1.02   # benchmarks   Up to this multiple of the best one's error is a tie.
# fmt: on

GATES = ("adds_up", "convergence", "held_out")
"""A fit that fails one of these checks does not become the champion."""


@dataclass(frozen=True)
class Verdict:
    """A check's outcome. `evidence` holds numbers and names of channels or methods, never prose.

    A check that only informs is not `tested`, and is never counted among those that passed.
    """

    name: str
    passed: bool
    evidence: dict[str, Any]
    tested: bool = True


def adds_up(credit: pd.DataFrame, conversions: float) -> Verdict:
    """Each method that gives credit must share out exactly the conversions."""
    totals = credit.groupby("method")["credit"].sum(min_count=1).dropna()
    off = totals.index[~np.isclose(totals, conversions, rtol=TOTAL_TOLERANCE)]
    return Verdict("adds_up", off.empty, {"methods": list(off), "conversions": conversions})


def truth(effects: pd.DataFrame, method: str | None) -> Verdict | None:
    """On simulated data, the intervals must hold the true answer about as often as they claim."""
    known = effects.dropna(subset=["truth", "mean"])
    if known.empty or method not in CAUSAL:
        return None
    held = int(known["truth"].between(known["low"], known["high"]).sum())
    errors = known[["mean", "last_touch"]].sub(known["truth"], axis=0).abs().mean()
    evidence = {
        "channels": len(known),
        "held": held,
        "error": float(errors["mean"]),
        "last_touch_error": None if pd.isna(errors["last_touch"]) else float(errors["last_touch"]),
    }
    expected = MISS_RATE * len(known)
    passed = len(known) - held <= expected + MISS_DEVIATIONS * expected**0.5
    return Verdict("truth", passed, evidence)


def convergence(funnel: FunnelResults | None, diagnostics: Mapping[str, float]) -> Verdict | None:
    """Few draws may diverge. A fit with a poor R-hat or few effective draws never gets here."""
    if not (funnel and diagnostics):
        return None
    passed = diagnostics["divergences"] <= MOST_DIVERGENT * diagnostics["draws"]
    evidence = {**diagnostics, "stages_converged": funnel.tables is not None}
    return Verdict("convergence", passed, evidence)


def held_out(calibration: pd.DataFrame | None) -> Verdict | None:
    """Predictions for users kept out of the fit must hold, in total and across their groups."""
    if calibration is None or calibration.empty:
        return None
    users = calibration["users"]
    predicted, observed = users * calibration["predicted"], users * calibration["observed"]
    passed = not (_far_off(predicted, observed) or _far_off(predicted.sum(), observed.sum()))
    totals = {"users": users, "predicted": predicted, "observed": observed}
    return Verdict("held_out", passed, {name: float(each.sum()) for name, each in totals.items()})


def _far_off(predicted: pd.Series | float, observed: pd.Series | float) -> bool:
    """Whether counts miss by more than chance (a chi-squared test) and by enough to matter."""
    from scipy.special import chdtrc  # Slow to import, and rules alone never need it.

    misses = np.atleast_1d(observed - predicted)
    chi_squared = np.sum(misses**2 / np.maximum(predicted, 1))
    large = np.abs(misses).sum() > LARGEST_MISS * np.sum(observed)
    return bool(large and chdtrc(len(misses), chi_squared) < MISS_P_VALUE)


def state_count(tried: pd.DataFrame | None, states: int | None) -> Verdict | None:
    """The model must have the number of states that the held-out users favoured."""
    if tried is None:
        return None
    selected = int(tried.loc[tried["chosen"], "states"].iloc[0])
    evidence = {"states": states, "selected": selected, "tried": tried["states"].tolist()}
    return Verdict("state_count", states == selected, evidence)


def benchmarks(fits: pd.DataFrame | None) -> Verdict | None:
    """No simpler model may predict who converts clearly better than the funnel."""
    if fits is None:
        return None
    errors = fits.set_index("model")["conversion_rmse"].dropna()
    if "funnel" not in errors or len(errors) == 1:
        return None
    best = errors.drop("funnel").idxmin()
    ours, theirs = float(errors["funnel"]), float(errors[best])
    evidence = {"rmse": ours, "best": best, "best_rmse": theirs}
    return Verdict("benchmarks", ours <= LARGEST_RMSE_RATIO * theirs, evidence)


def agreement(credit: pd.DataFrame, method: str | None) -> Verdict | None:
    """The headline's intervals must overlap those of an experiment, which alone can overrule it.

    `apart` has, for each other method, the channels on which its interval misses the headline's.
    `widest` is the channel on which the descriptive methods differ most, with their extremes.
    """
    if credit["method"].nunique() < 2:
        return None
    ours, apart = rows_of(credit, method), {}
    for other in LIFTS:
        theirs = rows_of(credit, other).reindex(ours.index)
        above = theirs["incremental_low"] > ours["incremental_high"]
        below = theirs["incremental_high"] < ours["incremental_low"]
        if channels := list(ours.index[above | below]):
            apart[other] = channels
    described = credit[credit["method"].isin(DESCRIPTIVE) & (credit["channel"] != BASELINE)]
    extremes = described.groupby("channel")["credit"].agg(least="min", most="max").dropna()
    widest = None
    if len(extremes):
        channel = (extremes["most"] - extremes["least"]).idxmax()
        widest = {"channel": channel, **extremes.loc[channel].to_dict()}
    tested = method == "funnel" and not rows_of(credit, "ipw").empty
    return Verdict("agreement", "ipw" not in apart, {"apart": apart, "widest": widest}, tested)


def data_quality(quality: Quality) -> Verdict:
    """Reading the input must have given no warning."""
    warnings = sum(found.level == "warning" for found in quality.findings)
    rows = {"read": quality.read, "used": quality.used, "set_aside": quality.set_aside}
    return Verdict("data_quality", warnings == 0, {"warnings": warnings, **rows})


def limits(funnel: FunnelResults | None, method: str | None) -> Verdict:
    """The answer must measure cause, and rest on nothing that the log cannot test."""
    causal = method in CAUSAL
    caveats = len(funnel.caveats) if funnel else 0
    evidence = {"method": method, "causal": causal, "caveats": caveats}
    if causal and funnel:
        return Verdict("limits", caveats == 0, evidence)
    # Whether ads were withheld at random is taken on trust, because no log can show it.
    experiment = method == "ipw"
    return Verdict("limits", experiment, evidence, tested=not experiment)


def stability(changes: pd.DataFrame | None, method: str | None) -> Verdict | None:
    """Each channel's share of conversions must be within its interval from the last run."""
    if changes is None or method not in CAUSAL:
        return None
    moved = list(changes.index[changes["moved"]])
    return Verdict("stability", not moved, {"moved": moved})


def sampling(funnel: FunnelResults | None) -> Verdict | None:
    """A reader should know that the funnel was fitted to a sample of the log."""
    return Verdict("sampling", True, {}, tested=False) if funnel and funnel.sampled else None
