"""The data files."""

import csv
import json

import pandas as pd
import pytest

from attribution_dag.credit import COLUMNS
from attribution_dag.report import write_csv, write_outputs
from tests.report import made_up


def test_the_files_hold_the_results(three, tmp_path):
    write_outputs(three, tmp_path)

    credit = pd.read_csv(tmp_path / "credit.csv")
    assert list(credit) == COLUMNS
    pd.testing.assert_frame_equal(credit, three.credit, check_dtype=False)
    summary = json.loads((tmp_path / "summary.json").read_text())
    expected = {"events": 8500, "conversions": 500, "value": 40_000, "headline": "funnel"}
    assert summary.items() >= {**expected, "states": 4, "converged": True}.items()
    assert summary["skipped"] == {"ipw": "It needs withheld rows."}
    assert len(pd.read_parquet(tmp_path / "touches.parquet")) == 8000
    assert pd.read_parquet(tmp_path / "users.parquet")["user_id"][7] == "007"


def test_without_a_fit_nothing_is_claimed_of_one(path_table, tmp_path):
    write_outputs(path_table, tmp_path)

    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [summary[key] for key in ("states", "converged", "value", "events")] == [None] * 4
    for name in ("touches", "users"):
        table = pd.read_parquet(tmp_path / f"{name}.parquet")
        assert table.empty and "user_id" in table


def test_only_names_that_a_spreadsheet_would_run_are_changed(tmp_path):
    formulas = ["=1+1", "+1 promo", "-2+3", "@SUM(A1)", "\t=1", " =1", "=a\n=b"]
    ordinary = ["e-mail", "a=b", "007", "None", "'quoted'", 'a "b", c', *made_up.AWKWARD[3:]]
    names = pd.Categorical([*formulas, *ordinary, None])

    write_csv(pd.DataFrame({"name": names, "=header": -1.5}), tmp_path / "table.csv")

    with open(tmp_path / "table.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "'=header"]
    assert [row[0] for row in rows] == ["'" + name for name in formulas] + ordinary + [""]
    assert {row[1] for row in rows} == {"-1.5"}


def test_credit_csv_is_safe_and_the_results_keep_the_real_name(thirty, tmp_path):
    write_outputs(thirty, tmp_path)
    written = set(pd.read_csv(tmp_path / "credit.csv")["channel"])
    assert written ^ set(thirty.credit["channel"]) == {"=1+1", "'=1+1"}


@pytest.mark.parametrize("sizes", [(0,), (0, 3), (2, 0, 1), (0, 0)])
def test_a_table_stacked_from_parts_reads_back_whole(tmp_path, sizes):
    rows = pd.DataFrame({"a, b": ['say "hi"', "two\nlines", None], "share": [0.1, None, 1e-9]})
    table = pd.concat([rows[:size].copy() for size in sizes], ignore_index=True)
    write_csv(table, tmp_path / "table.csv")
    assert b"\0" not in (tmp_path / "table.csv").read_bytes()
    back = pd.read_csv(tmp_path / "table.csv")
    pd.testing.assert_frame_equal(back, table, check_dtype=False, check_index_type=False)


def test_a_users_own_experiments_file_is_left_alone(path_table, tmp_path):
    (tmp_path / "experiments.csv").write_text("channel,notes")
    with pytest.warns(UserWarning, match="left as it is"):
        write_outputs(path_table, tmp_path)
    assert (tmp_path / "experiments.csv").read_text() == "channel,notes"
