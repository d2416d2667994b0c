"""The detailed tables. Numbers in titles are those of Abhishek, Fader and Hosanagar."""

import pandas as pd

from attribution_dag.answers.results import Results
from attribution_dag.credit import BASELINE
from attribution_dag.funnel.results import FunnelResults, StageTables
from attribution_dag.report import words
from attribution_dag.report.sections.methods import unknown_note
from attribution_dag.report.words import (
    Cell,
    Rows,
    Table,
    count,
    decimal,
    method_name,
    percent,
    ranged,
)

PARAMETER_TITLES = {
    "transition": "Table 4. Effects on moving between stages",
    "visit": "Table 5. Effects on visits",
    "conversion": "Table 6. Effects on converting",
}


def paper_tables(results: Results) -> list[Table]:
    """Tables 1 and 4 to 9, and the transition matrices, as far as their parameters converged."""
    if not (funnel := results.funnel):
        return []
    measures: Rows = [
        [row.measure, words.figure(row.mean), words.figure(row.sd)]
        for row in funnel.per_user.itertuples()
    ]
    tables = [Table("Table 1. The data, per user", ["Measure", "Mean", "S.D."], measures)]
    if funnel.tables:
        tables += _parameters(funnel.tables.parameters)
        tables += _chances(funnel.tables, len(funnel.stages))
    return [*tables, _ad_types(results, funnel), _contributions(results)]


def _grid(title: str, note: str, cells: pd.Series, labels: list[str]) -> Table:
    """Lay out cells indexed by their labels and then their column, in order of appearance."""
    columns = list(cells.index.unique(-1))
    lookup = cells.to_dict()
    keys = dict.fromkeys(key[:-1] for key in lookup)
    rows = [[*key, *(lookup.get((*key, name), words.NOTHING) for name in columns)] for key in keys]
    return Table(title, [*labels, *columns], rows, note, len(labels))


def _parameters(parameters: pd.DataFrame) -> list[Table]:
    note = "Posterior means, with standard deviations beneath. Bold: the 95% range excludes zero."
    tables = []
    for part, title in PARAMETER_TITLES.items():
        cells = {
            (
                row.term,
                f"{row.stage} → {row.to_stage}" if part == "transition" else row.stage,
            ): Cell(
                decimal(row.mean, 3), decimal(row.sd, 3), "total" if row.low * row.high > 0 else ""
            )
            for row in parameters[parameters["part"] == part].itertuples()
        }
        tables += [_grid(title, note, pd.Series(cells), ["Term"])] if cells else []
    return tables


def _chances(tables: StageTables, stages: int) -> list[Table]:
    def cells(chances: pd.DataFrame, keys: list[str]) -> pd.Series:
        ranges = chances[["mean", "low", "high"]].to_numpy()
        texts = [ranged(numbers, form=percent) for numbers in ranges]
        return pd.Series(texts, index=pd.MultiIndex.from_frame(chances[keys]))

    within = f"For a typical user, within {tables.period}."
    converting = cells(tables.conversion, ["exposure", "stage"])
    grids = [_grid("Table 7. Chance to convert, by stage", within, converting, ["After"])]
    if stages > 1:
        matrices = pd.concat(rows for _, rows in tables.transitions.groupby("exposure", sort=False))
        moving = cells(matrices, ["exposure", "stage", "to_stage"])
        note = f"The chance to be in each column's stage next, conversion aside. {within}"
        grids.append(_grid("Transition matrices", note, moving, ["After", "From"]))
    return grids


def _ad_types(results: Results, funnel: FunnelResults) -> Table:
    types = funnel.ad_types.set_index("ad_type")
    compared = {"last_touch": types["last_touch"]}
    if results.benchmarks:
        for method, answers in results.benchmarks.ad_types.groupby("method"):
            compared[method] = answers.set_index("ad_type")["credit"]
    rows: Rows = []
    for name, row in types.iterrows():
        known = row["credit_low"] > 0 and row["channel"] not in results.summary["unknown"]
        excess = row["last_touch"] / row["credit"] - 1 if known else float("nan")
        others = [count(credit.get(name, float("nan"))) for credit in compared.values()]
        ours = ranged(row[["credit", "credit_low", "credit_high"]])
        rows.append([str(name), count(row["ads"]), *others, ours, words.signed(excess, percent)])
    totals = [types["ads"], *compared.values(), types["credit"]]
    rows.append([Cell("Total", tone="total"), *(count(column.sum()) for column in totals), ""])
    columns = ["Ad type", "Ads", *map(method_name, compared), "Funnel", "Last touch against funnel"]
    return Table(
        "Table 8. Credit by ad type and method", columns, rows, unknown_note(results).strip()
    )


def _contributions(results: Results) -> Table:
    credit = results.headline.reindex([*results.effects.index, BASELINE])
    rows: Rows = [
        [
            str(channel),
            ranged(row[["credit", "credit_low", "credit_high"]]),
            percent(row["credit"] / results.summary["conversions"]),
            row["evidence"],
        ]
        for channel, row in credit.iterrows()
    ]
    note = (
        "Credit splits the conversions, so it adds up to them. It differs from the conversions "
        "that a channel adds, because channels can stand in for one another or work together. The "
        "baseline is what is credited to no channel, so it can differ from the conversions that "
        "would happen without ads."
    )
    return Table(
        "Table 9. Credit by channel", ["Channel", "Credit", "Share", "Evidence"], rows, note
    )


def run_table(results: Results) -> Table:
    summary = results.summary
    facts = {name: summary[name] for name in ("seed", "preset", "data")}
    for name, number in summary["diagnostics"].items():
        whole = number is not None and name != "r_hat"
        facts[name] = count(number) if whole else decimal(number, 3)
    return Table("This run", ["", ""], [[name, str(fact)] for name, fact in facts.items()])
