"""The files of an output folder."""

import json
import os
import warnings
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from attribution_dag.answers.results import Results
from attribution_dag.headers import has_header
from attribution_dag.report.figures import figure_table
from attribution_dag.report.page import render

# Without the funnel these files have no rows, but whatever reads them still finds them.
NO_TOUCHES = {
    "user_id": "str",
    "timestamp": "datetime64[us]",
    "channel": "str",
    "event": "str",
    **dict.fromkeys(["credit", "credit_low", "credit_high", "value"], "float"),
}
NO_TESTS = {
    **dict.fromkeys(["test", "channel"], "str"),
    **dict.fromkeys(["expected", "found", "low", "high"], "float"),
    "passed": "bool",
}
NO_USERS = {"user_id": "str", "converted": "float"}


def write_outputs(results: Results, folder: Path | str) -> None:
    """Write the report and the data files into an existing folder."""
    folder, funnel = Path(folder), results.funnel
    (folder / "report.html").write_text(render(results), encoding="utf-8")
    write_csv(results.credit, folder / "credit.csv")
    _write_extra(results.experiments.table, folder / "experiments.csv")
    _write_extra(figure_table(results), folder / "figures.csv")
    tests = results.validation.table if results.validation else _no_rows(NO_TESTS)
    _write_extra(tests, folder / "validation.csv")
    summary = json.dumps(results.summary, indent=2, allow_nan=False)
    (folder / "summary.json").write_text(summary + "\n", encoding="utf-8")
    touches = funnel.touches if funnel else _no_rows(NO_TOUCHES)
    touches.to_parquet(folder / "touches.parquet", index=False)
    users = funnel.users if funnel else _no_rows(NO_USERS)
    users.to_parquet(folder / "users.parquet", index=False)


def write_csv(table: pd.DataFrame, path: Path | str) -> None:
    """Write a table whose text, headers included, stays text in a spreadsheet."""
    words = table.select_dtypes(include=["object", "str", "category"])
    table = table.assign(**{name: spreadsheet_text(column) for name, column in words.items()})
    table[:0].to_csv(path, index=False, header=list(spreadsheet_text(table.columns.to_series())))
    rows = pa.table({str(at): table.iloc[:, at] for at in range(table.shape[1])})
    rows = rows.combine_chunks()  # For an empty chunk, Arrow writes out its unused buffer.
    with open(path, "ab") as file:  # pandas takes ten times as long over a million scores.
        pyarrow.csv.write_csv(rows, file, pyarrow.csv.WriteOptions(include_header=False))


def spreadsheet_text(names: pd.Series) -> pd.Series:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    names = names.astype("str")
    return names.mask(names.str.match(r"\s*[=+\-@]"), "'" + names)


def _write_extra(table: pd.DataFrame, file: Path) -> None:
    """Write one of the files in `HEADERS`, unless the user has their own of that name."""
    if os.path.lexists(file) and not has_header(file):
        warnings.warn(f"{file} is not from an earlier run, so it is left as it is.", stacklevel=3)
    else:
        write_csv(table, file)


def _no_rows(types: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(types)).astype(types)
