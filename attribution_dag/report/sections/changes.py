"""The answer beside that of the last run."""

import pandas as pd

from attribution_dag.answers.evidence import UNKNOWN
from attribution_dag.answers.results import Results
from attribution_dag.report import words
from attribution_dag.report.words import (
    Cell,
    Rows,
    Table,
    count,
    decimal,
    percent,
    ranged,
)


def change_table(results: Results) -> Table | None:
    if (changes := results.changes) is None:
        return None
    rows: Rows = []
    for channel, row in changes.iterrows():
        # The changes feed a check, so today's evidence is only decided after them.
        then, now = row["unknown_before"], channel in results.summary["unknown"]
        step = words.signed(100 * (row["share_now"] - row["share_before"]), lambda x: decimal(x, 1))
        if pd.isna(row["before"]) or pd.isna(row["now"]):
            step = "new" if pd.isna(row["before"]) else "gone"
        elif then or now:
            step = words.NOTHING
        change = Cell(step, "beyond its range", "harms") if row["moved"] else Cell(step)
        share = ranged(row[["share_before", "share_low", "share_high"]], form=percent)
        before, share_before = (UNKNOWN, words.NOTHING) if then else (count(row["before"]), share)
        after = (UNKNOWN, words.NOTHING) if now else (count(row["now"]), percent(row["share_now"]))
        rows.append([str(channel), before, after[0], share_before, after[1], change])
    columns = ["Channel", "Before", "Now", "Share before", "Share now", "Change, in points"]
    what = (
        "Conversions credited"
        if results.headline_column == "credit"
        else "Differences in conversions"
    )
    what = "Conversions added" if results.causal else what
    note = f"{what}, and their share of all."
    return Table("", columns, rows, note)
