"""The page's figures that neither credit.csv nor summary.json holds, unrounded, in one table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from attribution_dag.answers.results import Results
from attribution_dag.funnel.results import FunnelResults

COLUMNS = ["table", "row", "column", "figure"]

Named = Iterator[tuple[str, pd.DataFrame | None]]


def figure_table(results: Results) -> pd.DataFrame:
    """Return figures.csv: a line for each number, with its table, row and column."""
    tables = [*_answers(results), *_budget(results), *_checks(results)]
    tables += _stages(results.funnel) if results.funnel else []
    lines = [line for name, table in tables if table is not None for line in _lines(name, table)]
    return pd.DataFrame(lines, columns=COLUMNS)


def _lines(name: str, table: pd.DataFrame) -> Iterator[tuple[str, str, str, float]]:
    """A row is named by its index and its columns of text, or else by its place."""
    table = table.reset_index(drop=table.index.names == [None])
    numbers = table.select_dtypes(["number", "bool"])
    labels = table.drop(columns=numbers.columns).to_numpy(object)
    for place, (parts, row) in enumerate(zip(labels, numbers.to_numpy(float), strict=True), 1):
        label = " / ".join(str(part) for part in parts if pd.notna(part)) or str(place)
        for column, figure in zip(numbers, row, strict=True):
            if np.isfinite(figure):
                yield name, label, column, figure


def _answers(results: Results) -> Named:
    yield "support", results.support
    yield "truth", results.truth
    yield "changes", results.changes
    if (tests := results.lift_tests) is not None:
        # Two tests of one channel may cover the same days.
        yield "lift_tests", tests.assign(test=[f"test {n + 1}" for n in range(len(tests))])


def _budget(results: Results) -> Named:
    budget = results.budget
    yield "returns", results.returns
    yield "marginal_returns", budget.marginal_returns
    if plan := budget.plan:
        gains = {
            "conversions": plan.conversions,
            "value": plan.value,
            "moved": [plan.moved, np.nan, np.nan],
        }
        rows = {name: list(gain) for name, gain in gains.items() if gain}
        yield "plan", plan.channels
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["mean", "low", "high"])
        yield "plan_total", table.rename_axis("of")
    for channel, points in budget.curves.items():
        names = [f"{channel} / {multiplier:.4f}" for multiplier in points.multipliers]
        yield "curves", pd.DataFrame(points.conversions._asdict(), pd.Index(names, name="at"))


def _checks(results: Results) -> Named:
    for name, verdict in results.verdicts.items():
        yield (
            "checks",
            pd.json_normalize(verdict.evidence)
            .select_dtypes(["number", "bool"])
            .assign(passed=verdict.passed, check=name),
        )
    yield "rows", results.quality.rows
    if results.state_counts is not None:
        yield "state_counts", results.state_counts.astype({"states": "str"})
    if results.benchmarks:
        yield from ((f"benchmarks_{name}", t) for name, t in vars(results.benchmarks).items())


def _stages(funnel: FunnelResults) -> Named:
    yield "ad_types", funnel.ad_types.drop(columns=["channel", "event"])
    for name in ("per_user", "over_time", "starting"):
        yield name, getattr(funnel, name)
    if funnel.on_their_way is not None:
        yield "on_their_way", funnel.on_their_way.assign(date=funnel.over_time["date"].array)
    if funnel.tables:
        for name in ("parameters", "transitions", "conversion"):
            yield name, getattr(funnel.tables, name)
