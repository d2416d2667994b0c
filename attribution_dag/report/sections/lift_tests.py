"""Each lift test as it was entered, beside the log's own estimate and the result of both."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from attribution_dag.answers.results import Results
from attribution_dag.report import words
from attribution_dag.report.sections.answer import shown_effects
from attribution_dag.report.words import Cell, Rows, Table, named, ranged


@dataclass(frozen=True)
class LiftTests:
    """`finding` is one or two sentences, for the first screen and the terminal too."""

    title: str
    finding: str
    table: Table


def lift_tests_section(results: Results) -> LiftTests | None:
    if (tests := results.lift_tests) is None:
        return None
    rows: Rows = [
        [Cell(test["channel"], _scope(test)), ranged(test[["lift", "low", "high"]])]
        for _, test in tests.iterrows()
    ]
    columns, some = ["Channel", "The test"], "test" if len(tests) == 1 else "tests"
    note = "Conversions added on each test's own dates and users, with 95% ranges."
    if "log" not in tests:
        finding = f"Only the funnel can use a lift test, so the figures leave your {some} out."
        return LiftTests(
            f"Your lift {some} could not be used", finding, Table("", columns, rows, note)
        )

    void = shown_effects(results)["low"].reindex(tests["channel"]).isna().to_numpy()
    for row, (_, test), voided in zip(rows, tests.iterrows(), void, strict=True):
        log, result = (test[[name, f"{name}_low", f"{name}_high"]] for name in ("log", "result"))
        row += [
            ranged(log),
            Cell("unknown", tone="quiet") if voided else ranged(result, tone="total"),
        ]
    note += " “The log alone” uses no lift test, and the result uses them all."
    # The log's range can be lopsided, so its margin is taken on the test's side.
    gap, facing = tests["lift"] - tests["log"], tests["log_high"]
    margin = facing.where(gap > 0, tests["log_low"]) - tests["log"]
    apart = gap.abs() > np.hypot(margin, tests["high"] - tests["lift"])
    tested = named(tests["channel"].unique())
    finding = f"On {tested}, the {some} and the log differ by no more than their ranges allow."
    if apart.any():
        finding = (
            f"The test and the log disagree on {named(tests['channel'][apart].unique())}. Check "
            "the test's dates and share. If they are right, the log may mislead elsewhere too."
        )
    strength = results.support["strength"].get("funnel", pd.Series())
    if weak := [name for name in tests["channel"].unique() if strength.get(name, 0) < 1]:
        finding += f" Testing is too imprecise to settle {named(weak)}."
    table = Table("", [*columns, "The log alone", "Result"], rows, note)
    return LiftTests(f"The figures include your lift {some}", finding, table)


def _scope(test: pd.Series) -> str:
    start, end = (None if pd.isna(day) else words.day(day) for day in test[["start", "end"]])
    days = f"{start or 'the start'} to {end or 'the end'}" if start or end else "all dates"
    return f"{days}, {'all' if test['share'] == 1 else words.percent(test['share']) + ' of'} users"
