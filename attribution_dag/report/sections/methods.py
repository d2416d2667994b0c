"""Every method's answer, side by side."""

from attribution_dag.answers.results import Results
from attribution_dag.credit import BASELINE
from attribution_dag.methods import METHODS
from attribution_dag.report.words import (
    Rows,
    Table,
    count,
    method_name,
    named,
)


def unknown_note(results: Results) -> str:
    """Return the warning for a table that gives every estimate, however poorly it is known."""
    unknown = [name for name, why in results.summary["unknown"].items() if why != "unmeasured"]
    if not unknown:
        return ""
    method = method_name(results.summary["headline"])
    return f" Do not act on the “{method}” figures for {named(unknown)}: the effect is unknown."


def method_table(results: Results) -> Table:
    """Every method's answer for every channel."""
    credit = results.credit
    methods = [name for name in METHODS if name in set(credit["method"])]
    shown = credit["credit"].fillna(credit["incremental"])
    answers = credit.assign(shown=shown).pivot(index="channel", columns="method", values="shown")
    others = answers.max(axis=1).sort_values(ascending=False, kind="stable").index
    order = [*results.effects.index, *others]
    order = sorted(dict.fromkeys(order), key=lambda channel: channel == BASELINE)
    rows: Rows = [[channel, *map(count, answers.loc[channel, methods])] for channel in order]
    note = (
        "Conversions credited. With the baseline, which is what a method credits to no channel, "
        "they add up to the total. Rules, Markov and Shapley describe paths and do not measure "
        "cause."
    )
    if "udda" in methods:
        note += (
            f" {method_name('udda')} gives a difference between users, which has no total and "
            "which targeting inflates."
        )
    if "ipw" in methods:
        note += f" {method_name('ipw')} gives the conversions added, which have no total."
    note += unknown_note(results)
    return Table("Every method's answer", ["Channel", *map(method_name, methods)], rows, note)
