"""Whether the answer can be trusted. Each check decides from numbers, and the report words it.

A check returns None when it does not apply. `Results.verdicts` runs them all.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from attribution_dag.credit import BASELINE, rows_of
from attribution_dag.funnel.results import FunnelResults, Validation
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
GROUP_RATIO = 1.5           # held_out     One group is far off by this factor either way,
GROUP_P_VALUE = 0.01        # held_out     if chance does that to any group less often than this.
FEWEST_TO_TEST = 10         # held_out     With fewer conversions, a fit could hardly fail.
LARGEST_RMSE_RATIO = 1.005  # benchmarks   Up to this multiple of a simpler model's error is a tie,
GAP_ERRORS = 2.5            # benchmarks   and so is a gap within this many standard errors.
# fmt: on

GATES = ("adds_up", "convergence", "held_out", "placebos")
"""A fit that fails one of these checks, unless by a `minor` fault, is no champion."""


@dataclass(frozen=True)
class Verdict:
    """A check's outcome. `evidence` holds numbers and names of channels or methods, never prose.

    A check that only informs is not `tested`, and is never counted among those that passed.
    A `minor` failure is shown like any other, but does not fail a gate.
    """

    name: str
    passed: bool
    evidence: dict[str, Any]
    tested: bool = True
    minor: bool = False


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
    """Predictions for users kept out of the fit must hold: in total, across groups, and in each.

    One group that is far off is a minor fault, while the errors are small beside all conversions.
    `worst` is the group that chance explains least, counted from the coldest.
    """
    if calibration is None or calibration.empty:
        return None
    users = calibration["users"]
    predicted, observed = users * calibration["predicted"], users * calibration["observed"]
    total_off = _far_off(predicted.sum(), observed.sum())
    groups_off = _far_off(predicted, observed)
    ratio = np.maximum(observed, 1) / np.maximum(predicted, 1)
    large = np.maximum(ratio, 1 / ratio).to_numpy() >= GROUP_RATIO
    chance = _poisson_chance(predicted.to_numpy(), observed.to_numpy()) * len(users)
    worst = int(np.lexsort((chance, ~large))[0])
    counts = pd.DataFrame({"users": users, "predicted": predicted, "observed": observed})
    far = bool(large[worst] and chance[worst] < GROUP_P_VALUE)
    evidence = {name: float(total) for name, total in counts.sum().items()} | {
        "total_off": total_off,
        "groups_off": groups_off,
        "groups": len(users),
        "worst": {name: float(each) for name, each in counts.iloc[worst].items()}
        | {"group": worst + 1, "large": bool(large[worst]), "far_off": far},
    }
    grave = total_off or groups_off
    tested = grave or far or max(predicted.sum(), observed.sum()) >= FEWEST_TO_TEST
    return Verdict("held_out", not (grave or far), evidence, bool(tested), far and not grave)


def _poisson_chance(predicted: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return the two-sided chance of counts as far from their predictions as these."""
    from scipy.special import gammainc, gammaincc

    mean = np.maximum(predicted, 1)
    return 2 * np.minimum(gammaincc(observed + 1, mean), gammainc(observed + 1e-9, mean))


def _far_off(predicted: pd.Series | float, observed: pd.Series | float) -> bool:
    """Whether counts miss by more than chance (a chi-squared test) and by enough to matter."""
    from scipy.special import chdtrc  # Slow to import, and rules alone never need it.

    misses = np.atleast_1d(observed - predicted)
    chi_squared = np.sum(misses**2 / np.maximum(predicted, 1))
    large = np.abs(misses).sum() > LARGEST_MISS * np.sum(observed)
    return bool(large and chdtrc(len(misses), chi_squared) < MISS_P_VALUE)


def placebos(funnel: FunnelResults | None, tests: Validation | None) -> Verdict | None:
    """Invented ads that do nothing must get nothing. A failed copy spoils only its own channel."""
    if not funnel:
        return None
    if not tests or (rows := tests.placebos).empty:
        return Verdict("placebos", True, {}, tested=False)
    failed = rows.loc[~rows["passed"], "channel"]
    if failed.empty and "placebos" in tests.skipped:  # The copies alone vouch for too little.
        return Verdict("placebos", True, {}, tested=False)
    evidence = {
        "furthest": float(max(rows["found"], key=abs)),
        "channels": [name for name in failed if name],
    }
    return Verdict("placebos", failed.empty, evidence, minor=bool((failed != "").all()))


def validation(tests: Validation | None) -> Verdict | None:
    """Planted effects must be found, and hidden experiments and the two halves must agree."""
    if not (tests and tests.full):
        return None
    rows = tests.others
    return Verdict("validation", bool(rows["passed"].all()), tests.summary(), tested=len(rows) > 0)


def state_count(tried: pd.DataFrame | None, states: int | None) -> Verdict | None:
    """The model must have the number of states that the held-out users favoured."""
    if tried is None:
        return None
    selected = int(tried.loc[tried["chosen"], "states"].iloc[0])
    evidence = {"states": states, "selected": selected, "tried": tried["states"].tolist()}
    return Verdict("state_count", states == selected, evidence, tested=len(tried) > 1)


def benchmarks(fits: pd.DataFrame | None) -> Verdict | None:
    """No simpler model may forecast who converts clearly better than the funnel.

    `best` is the best of those that do, or else of them all.
    """
    if fits is None or "conversion_rmse" not in fits:
        return None
    fits = fits.set_index("model").dropna(subset="conversion_rmse")
    if "funnel" not in fits.index or len(fits) == 1:
        return None
    ours, rivals = float(fits["conversion_rmse"]["funnel"]), fits.drop("funnel")
    theirs, error = rivals["conversion_rmse"], rivals.get("rmse_gap_error", 0)
    ahead = (ours > LARGEST_RMSE_RATIO * theirs) & (ours - theirs > GAP_ERRORS * error)
    best = (theirs[ahead] if ahead.any() else theirs).idxmin()
    evidence = {"rmse": ours, "best": best, "best_rmse": float(theirs[best])}
    return Verdict("benchmarks", not ahead.any(), evidence)


def agreement(credit: pd.DataFrame, method: str | None) -> Verdict | None:
    """The headline's intervals must overlap those of an experiment, which alone can overrule it.

    `apart` has, for each other method, the channels on which its interval misses the headline's.
    `compared` are the channels that both the headline and an experiment measure.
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
    measured = rows_of(credit, "ipw")["incremental"].dropna().index
    compared = [c for c in ours["incremental"].dropna().index if c in measured and method != "ipw"]
    evidence = {"apart": apart, "widest": widest, "compared": compared}
    return Verdict("agreement", "ipw" not in apart, evidence, bool(compared))


def data_quality(quality: Quality) -> Verdict:
    """Reading the input must have given no warning."""
    warnings = sum(found.level == "warning" for found in quality.findings)
    notes = len(quality.findings) - warnings
    rows = {"read": quality.read, "used": quality.used, "set_aside": quality.set_aside}
    return Verdict("data_quality", warnings == 0, {"warnings": warnings, "notes": notes, **rows})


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
    compared = len(changes.dropna(subset=["share_low", "share_high", "share_now"]))
    return Verdict("stability", not moved, {"moved": moved, "compared": compared}, compared > 0)


def sampling(funnel: FunnelResults | None) -> Verdict | None:
    """A reader should know that the funnel was fitted to a sample of the log."""
    return Verdict("sampling", True, {}, tested=False) if funnel and funnel.sampled else None
