"""The first screen: the finding, the totals, and a row for each channel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from attribution_dag.answers.evidence import EXPERIMENT, MODEL, UNKNOWN, USUAL_LIFT
from attribution_dag.answers.results import Results
from attribution_dag.credit import BASELINE
from attribution_dag.estimate import Estimate
from attribution_dag.report import words
from attribution_dag.report.plots import Axis, axis
from attribution_dag.report.sections.finding import REASONS, finding, has_range, notice
from attribution_dag.report.words import Cell, count, money, named, percent

GROUNDS = {EXPERIMENT: "backed by an experiment", MODEL: "from the model"}


@dataclass(frozen=True)
class Row:
    """A channel's answer. One that is unknown, harmful or of little effect has no rank.

    `grounds` words the evidence. The range is empty where a failed check has voided it.
    """

    channel: str
    rank: int | None
    tone: str
    evidence: str
    grounds: str
    mean: float
    low: float
    high: float
    last_touch: float
    truth: float
    cells: dict[str, Cell]
    unsettled: bool


@dataclass(frozen=True)
class Answer:
    """`measure` says what the rows' first figure is."""

    title: str
    sentences: list[str]
    notice: tuple[str, str] | None
    tiles: dict[str, Cell]
    measure: str
    rows: list[Row]
    axis: Axis
    footnote: str


def answer_section(results: Results) -> Answer:
    effects = shown_effects(results)
    # A caveat on every channel sets none apart, and is left to the checks.
    caveats = results.funnel.caveats if results.funnel else []
    caveats = [caveat for caveat in caveats if len(caveat.channels) < len(effects)]
    rows = [
        Row(
            str(channel),
            place if row["direction"] in ("helps", "describes") else None,
            UNKNOWN if row["evidence"] == UNKNOWN else row["direction"],
            row["evidence"],
            REASONS[row["reason"]].label if row["reason"] else GROUNDS.get(row["evidence"], ""),
            **row[["mean", "low", "high", "last_touch", "truth"]],
            cells=_cells(results, row),
            unsettled=any(channel in caveat.channels for caveat in caveats),
        )
        for place, (channel, row) in enumerate(effects.iterrows(), start=1)
    ]
    measure = "Conversions added, with 95% ranges"
    if not results.causal:
        measure = f"{words.method_name(results.summary['headline'])}, not a measure of cause"
    scale = axis(effects[["mean", "low", "high", "last_touch", "truth"]])
    tiles = _totals(results) if results.summary["total"] else _counts(results)
    return Answer(
        *finding(results), notice(results), tiles, measure, rows, scale, _footnote(results)
    )


def shown_effects(results: Results) -> pd.DataFrame:
    """Return the effects without the figures that may not be shown."""
    effects = results.effects.copy()
    effects.loc[effects["evidence"] == UNKNOWN, ["mean", "incremental_value"]] = np.nan
    ends = ["low", "high", "incremental_value_low", "incremental_value_high"]
    effects.loc[~effects["reason"].map(has_range).astype(bool), ends] = np.nan
    return effects


def unclear_text(row: pd.Series) -> str:
    """Word a channel that neither helps nor harms."""
    if row["evidence"] == UNKNOWN:
        return UNKNOWN
    return "little gain, may harm" if row["may_harm"] else words.NO_EFFECT


def _counts(results: Results) -> dict[str, Cell]:
    conversions, value = results.summary["conversions"], results.summary["value"]
    channels = results.credit.loc[results.credit["channel"] != BASELINE, "channel"].nunique()
    tiles = {"Channels": Cell(count(channels)), "Conversions": Cell(count(conversions))}
    if value is not None:
        tiles["Revenue"] = Cell(money(value))
    if (baseline := results.headline["credit"].get(BASELINE, 0)) > 0:
        tiles["Baseline"] = Cell(count(baseline), "credited to no channel")
    return tiles


def _totals(results: Results) -> dict[str, Cell]:
    total, rest, conversions = (results.summary[k] for k in ("total", "without_ads", "conversions"))
    caused = Estimate(total["incremental"], total["low"], total["high"])
    clear = total["evidence"] != UNKNOWN and (caused.low > 0 or caused.high < 0)
    shares = [percent(each / conversions) for each in (caused.mean, rest["conversions"])]
    if not clear:
        shares = ["Unknown"] * 2 if total["evidence"] == UNKNOWN else ["Few or none", "Most or all"]
    notes = [f"{words.span(each['low'], each['high'])} conversions" for each in (total, rest)]
    if not has_range(total["reason"]):
        caused, notes = Estimate(np.nan, np.nan, np.nan), ["a check failed", ""]
    tiles = {
        "Caused by ads": Cell(shares[0], notes[0], "helps" if clear and caused.low > 0 else ""),
        "Would happen without ads": Cell(shares[1], notes[1]),
    }
    if clear and total["value"] is not None:
        revenue = (total[f"value{end}"] for end in ("", "_low", "_high"))
        tiles["Revenue caused by ads"] = words.ranged(revenue, money)
    claims = results.of("last_touch")["credit"].drop(BASELINE, errors="ignore")
    if len(claims):
        claimed = claims[claims.index.isin(results.headline.index)].sum()
        error = _last_touch_error(claimed, caused, clear)
        tiles["Last touch gives ads"] = Cell(percent(claimed / conversions), error, "claim")
    return tiles


def _cells(results: Results, row: pd.Series) -> dict[str, Cell]:
    has_value = results.summary["value"] is not None
    estimate, gap = Estimate(*row[["mean", "low", "high"]]), ""
    if results.causal:
        revenue = row[["incremental_value", "incremental_value_low", "incremental_value_high"]]
        cells = {"Conversions added": words.ranged(estimate)}
        if has_value:
            cells["Revenue added"] = words.ranged(revenue, form=money)
        if unclear := row["direction"] == "unclear":
            texts = zip(cells.items(), [unclear_text(row), words.NOTHING], strict=False)
            cells = {name: Cell(text, cell.note, "quiet") for (name, cell), text in texts}
        gap = _last_touch_error(row["last_touch"], estimate, not unclear)
    elif results.headline_column == "credit":
        share = percent(row["mean"] / results.summary["conversions"])
        cells = {"Credit": Cell(count(row["mean"]), f"{share} of all")}
        if has_value:
            cells["Revenue credited"] = Cell(money(row["value"]))
        gap = words.more_or_fewer(row["last_touch"] - row["mean"])
    else:
        cells = {"Difference in conversions": words.ranged(estimate, words.signed)}
    if results.summary["headline"] != "last_touch" and len(results.of("last_touch")):
        known = pd.notna(row["last_touch"])
        cells["Last touch"] = Cell(count(row["last_touch"]), gap if known else "", "claim")
    if results.truth is not None:
        cells["True answer"] = Cell(count(row["truth"]), tone="truth")
    return cells


def _last_touch_error(claimed: float, effect: Estimate, mean_shown: bool) -> str:
    """Measure from the estimate, or from the end of its range where only that is shown."""
    if pd.isna(effect.low):
        return ""
    if effect.low <= claimed <= effect.high:
        return "within range"
    gap = claimed - (effect.mean if mean_shown else np.clip(claimed, effect.low, effect.high))
    return f"{count(abs(gap))}{'' if mean_shown else '+'} too {'many' if gap > 0 else 'few'}"


def _footnote(results: Results) -> str:
    effects, notes = results.effects, []
    unknown = effects["evidence"] == UNKNOWN
    if results.causal:
        notes.append("A channel adds the conversions that would be lost if it alone were off.")
        notes += ["Channels overlap, so the rows need not add up."] * (len(effects) > 1)
    if (~unknown & (effects["direction"] == "unclear")).any():
        notes.append(
            f"“Little” means a range that includes zero, and ends below {percent(USUAL_LIFT)} of "
            "the conversions of the people whom the channel reached."
        )
    if unknown.any():
        notes.append("“Unknown” does not mean no effect: this data cannot tell.")
    channels = results.credit["channel"].drop_duplicates()
    if missing := named(sorted(channels[~channels.isin([*effects.index, BASELINE])]), 8):
        notes.append(
            f"Not estimated: {missing}. Unpaid arrivals count as visits, not as ads that could be "
            "switched off."
            if results.causal
            else f"This method gives no figure for {missing}."
        )
    return " ".join(notes)
