"""The finding in words: the title and the sentences that open the page and the terminal."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from attribution_dag.answers.evidence import UNKNOWN
from attribution_dag.answers.results import Results
from attribution_dag.methods import METHODS
from attribution_dag.report import words
from attribution_dag.report.words import count, named, percent, plural


class Reason(NamedTuple):
    """Why an effect is unknown. `ranged` says whether its range still holds."""

    label: str
    clause: str
    ranged: bool


REASONS = {
    "wide": Reason("range too wide", "the range is too wide to act on", True),
    "weak": Reason("experiment too small", "too few ads were withheld", True),
    "unmeasured": Reason("no usable holdout", "there is no usable holdout", False),
    "failed_gate": Reason("model failed a check", "the model failed a check", False),
    "doubted": Reason("failed its own check", "the estimate failed a check", False),
    "contradicted": Reason("holdout disagrees", "the holdout and the model disagree", False),
}


def has_range(reason: str | None) -> bool:
    """Whether a figure's range may be shown, given the reason for which it is unknown, if any."""
    return not reason or REASONS[reason].ranged


def finding(results: Results) -> tuple[str, list[str]]:
    """Return the title and the sentences beneath it."""
    method, effects = results.summary["headline"], results.effects
    if method is None:
        return "No method could answer on this data", ["The report gives each method's reason."]
    if results.causal:
        return _caused(results), [*_known(results), *_unknown(effects), *_last_touch(effects)]
    if results.headline_column != "credit":
        return "How users who met each channel differ from others", [METHODS[method].description]
    return _credited(results, effects)


def notice(results: Results) -> tuple[str, str] | None:
    """Return the warning that governs how every figure is read, and its explanation."""
    if results.summary["headline"] == "funnel" and results.summary["preset"] == "paper":
        return (
            "This run follows the paper literally.",
            "Its clock can credit or blame an ad that does nothing. Use the default preset for "
            "decisions.",
        )
    if len(results.effects) and not results.causal:
        return (
            "These figures describe paths and do not measure cause.",
            "A channel looks good by appearing before conversions, even ones that would have "
            "happened anyway.",
        )
    return None


def _caused(results: Results) -> str:
    effects, total = results.effects, results.summary["total"]
    yours = f"your {plural(results.summary['conversions'], 'conversion')}"
    helps, unknown = effects[effects["direction"] == "helps"], effects["evidence"] == UNKNOWN
    if total and total["evidence"] != UNKNOWN and total["low"] > 0:
        return f"Ads caused about {count(total['incremental'])} of {yours}"
    if len(helps):
        return f"{named(helps.index[:1])} caused about {count(helps['mean'].iloc[0])} of {yours}"
    if unknown.all():
        return f"How many of {yours} came from ads is unknown"
    if unknown.any():
        return f"No channel is known to have added to {yours}"
    return f"No channel added much to {yours}"


def _known(results: Results) -> list[str]:
    effects, total = results.effects, results.summary["total"]
    unknown, sentences = effects["evidence"] == UNKNOWN, []
    helps, harms, idle = (
        effects[~unknown & (effects["direction"] == name)] for name in ("helps", "harms", "unclear")
    )
    if results.summary["headline"] == "ipw":
        sentences.append(METHODS["ipw"].description)
    if len(helps) > 1:
        # A channel whose range reaches the leader's, or that has none, may in truth be ahead of it.
        others = effects.drop(helps.index[0])
        rivals = (others["high"] >= helps["low"].iloc[0]) | ~others["reason"].map(has_range)
        leader, rest = named(helps.index[:1]), named(others.index[rivals])
        sentences.append(
            f"{leader} has the largest known effect, though {rest} may be as strong."
            if rest
            else f"{leader} did the most."
        )
    elif len(helps) and len(effects) > 1:
        sentences.append(f"Only {named(helps.index)} is known to add conversions.")
    if len(harms):
        sentences.append(f"Conversions were lower with {named(harms.index)} than without.")
    if len(idle):
        claimed, them = idle["last_touch"].sum(), "it" if len(idle) == 1 else "them"
        claim = f", yet last touch gives {them} {plural(claimed, 'conversion')}"
        overrated = claimed >= idle["high"].sum() + 1
        did = "added little or nothing" if idle["may_harm"].any() else f"had {words.NO_EFFECT}"
        who = "Each channel" if len(idle) == len(effects) > 1 else named(idle.index)
        sentences.append(f"{who} {did}{claim if overrated else ''}.")
    if helps.empty and total and has_range(total["reason"]) and total["low"] <= 0 < total["high"]:
        most = plural(total["high"], "conversion")
        sentences.append(f"Together, ads may have caused up to {most}.")
    return sentences


def _unknown(effects: pd.DataFrame) -> list[str]:
    sentences = []
    for reason, rows in effects[effects["evidence"] == UNKNOWN].groupby("reason"):
        who = "each channel" if len(rows) == len(effects) > 1 else named(rows.index)
        sentences.append(f"The effect of {who} is unknown: {REASONS[reason].clause}.")
    return sentences


def _last_touch(effects: pd.DataFrame) -> list[str]:
    """Name last touch's largest error, if no unclear channel has taken up the room."""
    outside = (effects["last_touch"] < effects["low"]) | (effects["last_touch"] > effects["high"])
    if (effects["direction"] == "unclear").any() or not outside.any():
        return []
    gaps = (effects["last_touch"] - effects["mean"])[outside]
    channel = gaps.abs().idxmax()
    error = f"{'over' if gaps[channel] > 0 else 'under'}rates {named([channel])}"
    return [f"Last touch {error} by about {plural(abs(gaps[channel]), 'conversion')}."]


def _credited(results: Results, effects: pd.DataFrame) -> tuple[str, list[str]]:
    conversions = results.summary["conversions"]
    if not (effects["mean"] > 0).any():
        return f"No channel earns credit for the {plural(conversions, 'conversion')}", []
    leaders = effects.index[np.isclose(effects["mean"], effects["mean"].iloc[0])]
    share = (
        f"{percent(effects['mean'].iloc[0] / conversions)} of {plural(conversions, 'conversion')}"
    )
    verb = "gets" if len(leaders) == 1 else "each get"
    sentences = [METHODS[results.summary["headline"]].description]
    gaps = (effects["last_touch"] - effects["mean"]).dropna()
    if len(gaps) and gaps.abs().max() >= max(1, 0.01 * conversions):
        channel = gaps.abs().idxmax()
        gap = words.more_or_fewer(gaps[channel])
        sentences.append(f"Last touch differs most on {named([channel])}, giving it {gap}.")
    return f"{named(leaders)} {verb} the most credit: {share}", sentences
