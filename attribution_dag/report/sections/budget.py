"""Returns on spend, response curves and the recommended budget."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from attribution_dag.answers.budget import LARGEST_STEP, CurvePoints, Plan
from attribution_dag.answers.evidence import UNKNOWN
from attribution_dag.answers.results import Results
from attribution_dag.inputs.orders import LARGE_ORDERS
from attribution_dag.report import words
from attribution_dag.report.plots import Plot, axis, tick
from attribution_dag.report.sections.answer import shown_effects, unclear_text
from attribution_dag.report.words import (
    Cell,
    Rows,
    Table,
    decimal,
    money,
    named,
    price,
    ranged,
    signed,
)


@dataclass(frozen=True)
class BudgetSection:
    """`advice` is the recommendation in one sentence. `plan` is None when there is none."""

    title: str
    advice: str
    plan: Table | None
    returns: Table | None
    curves: list[Plot]


def budget_section(results: Results) -> BudgetSection | None:
    budget, paid = results.budget, shown_effects(results).query("spend > 0")
    # A difference that is neither credit nor cause gives no return on spend.
    priced = len(paid) and (results.causal or results.headline_column == "credit")
    if not (priced or results.funnel):
        return None
    returns = None if paid.empty else _returns(results, paid, budget.marginal_returns)
    spend = results.effects["spend"]
    curves = [_curve(name, points, spend[name]) for name, points in budget.curves.items()]
    if plan := budget.plan:
        gain = words.count(plan.conversions.mean)
        title = f"The same budget could bring about {gain} more conversions"
        return BudgetSection(title, _advice(plan), _plan(plan, paid), returns, curves)
    if not results.funnel:
        title = "What each channel cost"
    elif paid.empty:
        title = "What more or fewer ads would do"
    else:
        title = "No change of budget is recommended"
    return BudgetSection(title, str(budget.reason), None, returns, curves)


def _advice(plan: Plan) -> str:
    change = (plan.channels["planned"] - plan.channels["spend"]).sort_values()
    change = change[change.abs() > 0.01 * plan.moved]
    donors, takers = change.index[change < 0], change.index[change > 0][::-1]
    gain, low, high = plan.conversions
    return (
        f"Move {money(plan.moved)} of spend from {named(donors)} to {named(takers)}, "
        f"for about {words.count(gain)} more conversions ({words.span(low, high)})."
    )


def _plan(plan: Plan, paid: pd.DataFrame) -> Table:
    channels = plan.channels.assign(change=lambda rows: rows["planned"] - rows["spend"])
    rows: Rows = []
    for channel, row in channels.sort_values("change", key=abs, ascending=False).iterrows():
        step = round(row["multiplier"] - 1, 3)
        capped = step > 0 and row["multiplier"] > row["limit"] - 1e-3
        tone = "helps" if step > 0 else "harms" if step < 0 else "quiet"
        change = signed(step, words.percent) if step else "keep"
        limited = "at the limit" if capped else ""
        why = "effect unknown" if paid.loc[channel, "evidence"] == UNKNOWN else limited
        rows.append(
            [
                str(channel),
                money(row["spend"]),
                money(round(row["planned"], 2)),
                Cell(change, why, tone),
                signed(row["conversions"]),
            ]
        )
    total = money(channels["spend"].sum())
    gain = ranged(plan.conversions, form=signed, tone="total")
    rows.append([Cell("Same budget", tone="total"), total, total, "", gain])
    note = (
        f"Only a channel that is known to add conversions gets more, and one whose effect is "
        f"unknown is left as it is. One that works moves by at most {words.percent(LARGEST_STEP)}, "
        "and never past the exposure that the data has seen. The plan assumes today's price per "
        "ad, over the same users and dates. Run the report again after the move."
    )
    if plan.value is not None:
        revenue = ranged(plan.value, lambda amount: signed(amount, money))
        note = f"Revenue would change by {revenue.text} ({revenue.note}). {note}"
    columns = ["Channel", "Today", "Recommended", "Change", "Conversions"]
    return Table("Recommended budget", columns, rows, note)


def _returns(results: Results, paid: pd.DataFrame, marginal: pd.DataFrame | None) -> Table:
    has_value = results.summary["value"] is not None
    last_touch = results.of("last_touch")["roas"]
    skewed = [found for found in results.quality.findings if found.kind == LARGE_ORDERS]
    rows = []
    for channel, row in paid.iterrows():
        cells: dict[str, str | Cell] = {"Channel": str(channel), "Spend": money(row["spend"])}
        cost, roas = (results.returns.filter(like=name).loc[channel] for name in ("cost", "roas"))
        if not results.causal:
            cells["Cost per credited conversion"] = price(cost["cost"])
            cells |= {"ROAS": decimal(roas["roas"])} if has_value else {}
        else:
            cells["Cost per added conversion"] = _cost(row, cost)
            if has_value:
                cells["Incremental ROAS"] = _return(row, roas)
            if marginal is not None and has_value:
                cells["Marginal ROAS"] = _return(row, marginal.loc[channel])
            elif marginal is not None:
                cells["Cost of the next conversion"] = _next_cost(row, marginal.loc[channel])
            if has_value and len(last_touch):
                cells["Last-touch ROAS"] = Cell(decimal(last_touch.get(channel)), tone="claim")
        rows.append(
            {
                name: _flagged(cell) if skewed and "ROAS" in name else cell
                for name, cell in cells.items()
            }
        )
    notes = [f"Take care. {found.message} {found.remedy}" for found in skewed]
    if not results.causal:
        notes.append("These divide spend by credit, which is not what the spend caused.")
    elif has_value:
        notes.append("Incremental ROAS is the revenue that a channel caused, per unit spent.")
        if marginal is not None:
            notes.append("Marginal ROAS is what the next unit would bring.")
        notes.append("Below 1, a channel costs more than the revenue it brings.")
    body = [list(cells.values()) for cells in rows]
    return Table("Return on spend", list(rows[0]), body, " ".join(notes))


def _flagged(cell: str | Cell) -> Cell:
    """Mark a return that a few orders may decide."""
    cell = Cell(cell) if isinstance(cell, str) else cell
    return replace(cell, note=", ".join(filter(None, [cell.note, "outsized orders"])))


def _cost(row: pd.Series, cost: pd.Series) -> Cell:
    """An effect that may be zero puts no upper bound on the cost."""
    if row["direction"] == "helps":
        return ranged(cost, form=price)
    if row["direction"] == "harms":
        return Cell("loses conversions", tone="harms")
    floor = f"at least {price(cost['cost_low'])}" if row["high"] > 0 else ""
    return Cell(unclear_text(row), floor, "quiet")


def _next_cost(row: pd.Series, slope: pd.Series) -> Cell:
    if row["direction"] == "helps" and slope["low"] > 0:
        return ranged(1 / slope[["mean", "high", "low"]], form=price)
    bounded = slope["high"] > 0 and pd.notna(row["high"])
    return Cell(words.NOTHING, f"at least {price(1 / slope['high'])}" if bounded else "", "quiet")


def _return(row: pd.Series, ratios: pd.Series) -> Cell:
    cell = ranged(ratios, form=decimal)
    if row["direction"] != "unclear":
        return cell
    return Cell(words.NOTHING, cell.note if pd.notna(row["high"]) else "", "quiet")


def _curve(channel: str, points: CurvePoints, spend: float) -> Plot:
    priced = spend > 0
    today = spend if priced else 1
    x, (mean, low, high) = points.multipliers * today, points.conversions
    drawn = points.conversions, points.today, points.planned
    plot = Plot(
        str(channel),
        axis(x, tick if priced else words.percent),
        axis(np.hstack([end for each in drawn for end in (each.low, each.high)])),
        "spend" if priced else "exposure, against today's",
    )
    plot.band("range", x, low, high)
    plot.line("curve", x, mean)
    if abs(points.planned_multiplier - 1) > 0.005:
        plot.dot("planned", points.planned_multiplier * today, points.planned.mean)
    plot.dot("today", today, points.today.mean)
    return plot
