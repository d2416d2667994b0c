"""The funnel itself: its stages, the flows between them, and what moves people along."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from attribution_dag.funnel.results import FunnelResults, StageTables
from attribution_dag.report import words
from attribution_dag.report.plots import Plot, axis
from attribution_dag.report.words import Cell, Rows, Table, percent

CONVERTED, NO_ADS = "converted", "no ads"
SMALLEST_FLOW = 0.005


@dataclass(frozen=True)
class Flow:
    """An arrow between two stages, which are numbered from the coldest."""

    source: int
    target: int
    chance: float


@dataclass(frozen=True)
class Stages:
    """`boxes` has each stage's name, style and final share of users."""

    title: str
    boxes: list[tuple[str, str, float]]
    flows: list[Flow]
    period: str
    movers: Table | None
    over_time: Plot
    start: str
    """Where users begin, in words, if that is known."""


def stages_section(funnel: FunnelResults, unknown: Collection[str] = ()) -> Stages:
    """`unknown` are the channels whose effect is unknown, and whose ads are left out."""
    names = [*funnel.stages, CONVERTED]
    tones = [f"stage{place}" for place in np.linspace(0, 3, len(funnel.stages)).round().astype(int)]
    tones.append(CONVERTED)
    last = funnel.over_time.iloc[-1]
    title = f"By the end, {percent(last[CONVERTED])} of users had converted"
    start = ""
    if funnel.on_their_way is not None:
        low, high = funnel.on_their_way[["low", "high"]].iloc[-1]
        title += f" and {words.span(low, high, percent)} were on their way"
    if funnel.starting is not None:
        low, high = funnel.starting[["low", "high"]].iloc[0]
        start = f"Of all users, {words.span(low, high, percent)} begin {names[0]}."
    boxes = [(name, tone, last[name]) for name, tone in zip(names, tones, strict=True)]
    plot = _over_time(
        funnel.over_time, dict(zip(names[1:], tones[1:], strict=True)), funnel.on_their_way
    )
    if funnel.tables is None or len(funnel.stages) == 1:
        return Stages(title, boxes, [], "", None, plot, start)
    moves, period = _moves(funnel.tables, names), funnel.tables.period
    flows = [
        Flow(move.source, move.target, move.mean)
        for move in moves.query("exposure == @NO_ADS and source != target").itertuples()
        if move.mean >= SMALLEST_FLOW or move.target == move.source + 1
    ]
    types = funnel.ad_types
    hidden = moves["exposure"].isin(types["ad_type"][types["channel"].isin(list(unknown))])
    movers = _movers(moves[~hidden], funnel.stages, period)
    if hidden.any():
        movers = replace(
            movers, note=f"{movers.note} Channels whose effect is unknown are left out."
        )
    return Stages(title, boxes, flows, period, movers, plot, start)


def _moves(tables: StageTables, names: list[str]) -> pd.DataFrame:
    """Return the chance of each move, conversion included, with its stages as numbers."""
    converting = tables.conversion.set_index(["exposure", "stage"])["mean"].rename("converting")
    between = tables.transitions.join(converting, on=["exposure", "stage"])
    between["mean"] *= 1 - between["converting"]  # Only those who do not convert move on.
    moves = pd.concat([between, tables.conversion.assign(to_stage=CONVERTED)])
    return moves.assign(
        source=moves["stage"].map(names.index), target=moves["to_stage"].map(names.index)
    )


def _movers(moves: pd.DataFrame, stages: list[str], period: str) -> Table:
    onward = moves[moves["target"] > moves["source"]].groupby(["exposure", "source"])
    chances, helped, hindered = (
        onward["mean"].sum(),
        onward["change_low"].max(),
        onward["change_high"].min(),
    )
    rows: Rows = [[NO_ADS, *map(percent, chances[NO_ADS])]]
    for exposure in moves.loc[moves["exposure"] != NO_ADS, "exposure"].unique():
        rows.append([exposure])
        for stage, chance in chances[exposure].items():
            ratio, cell = chance / chances[NO_ADS, stage], Cell(percent(chance), tone="quiet")
            if ratio > 1 and helped[exposure, stage] > 0:
                cell = Cell(cell.text, _against(ratio), "raises")
            elif ratio < 1 and hindered[exposure, stage] < 0:
                cell = Cell(cell.text, _against(ratio), "lowers")
            rows[-1].append(cell)
    note = (
        f"The chance that a typical user moves to a later stage or converts within {period}, "
        "after one ad of each type. Shaded cells differ measurably from no ads."
    )
    return Table(
        "Which ads move people on", ["Ad type", *(f"From {stage}" for stage in stages)], rows, note
    )


def _against(ratio: float) -> str:
    return f"{words.count(ratio)} times" if ratio >= 2 else words.signed(ratio - 1, percent)


def _over_time(shares: pd.DataFrame, tones: dict[str, str], warm: pd.DataFrame | None) -> Plot:
    """Stack the warmer stages on the converted. The coldest would flatten them all."""
    dates = pd.DatetimeIndex(shares["date"])
    days = np.asarray((dates - dates[0]) / pd.Timedelta(days=1))
    marks = days[: -1 : -(-len(days) // 5)]
    form = "%H:%M" if days[-1] < 2 else "%d %b" if days[-1] < 366 else "%b %Y"
    labels = (dates[0] + pd.to_timedelta(marks, unit="D")).strftime(form)
    x = replace(axis(days), high=days[-1] or 1, ticks=list(zip(marks, labels, strict=True)))
    tops = shares[list(tones)[::-1]].cumsum(axis=1)
    legend = [(tone, name) for name, tone in tones.items()]
    ends = [] if warm is None else [shares[CONVERTED] + warm[end] for end in ("low", "high")]
    legend += [("bound", "range of the top")] if ends else []
    plot = Plot(
        "Stages over time", x, axis([*tops.T.to_numpy(), *ends], percent, most=5), legend=legend
    )
    for name, top in tops.items():
        plot.band(tones[name], days, (top - shares[name]).to_numpy(), top.to_numpy())
    for end in ends:
        plot.line("bound", days, end)
    return plot
