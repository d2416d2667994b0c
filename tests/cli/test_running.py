"""The command on small files: what it writes, what it refuses, and what it does not import."""

import pytest

from tests.harness import IMPORTS, RULES, TINY, imported, runs


def test_help_loads_no_heavy_library(site):
    printed = site.command("--help", env=IMPORTS)
    assert all(f"\n  {name} " in printed for name in ("run", "ui", "simulate", "score"))
    assert "typer" in imported(printed)
    assert not imported(printed) & {"pandas", "numpy", "pydantic", "dagster", "mlflow"}


def test_rules_run_through_the_assets_without_the_compiler(site):
    site.write("log.csv", TINY.replace("user_id", "who").replace("email", "[bold]e+mail"))
    printed = site.command("run", "log.csv", *RULES, "--map", "user_id=who", env=IMPORTS)
    assert not imported(printed) & {"numba", "arviz"}
    assert "[bold]e+mail" in printed
    credit = site.credit().set_index(["method", "channel"])
    assert credit.loc["last_touch", "value"].to_dict() == {
        "[bold]e+mail": 30,
        "search": 10,
        "(baseline)": 0,
    }
    assert credit.loc[("linear", "search"), "credit"] == 1.5
    [run] = runs(site.mlflow, "default")
    assert run.info.status == "FINISHED"
    assert run.data.metrics["linear.credit.search"] == 1.5
    assert run.inputs.dataset_inputs[0].dataset.digest == site.summary()["data"]


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        (TINY.replace("user_id", "thing"), ["bad.csv"], "user_id"),
        (TINY.replace("2024-03-04 11:00", "soon"), ["bad.csv"], "soon"),
        ("", ["bad.csv"], "empty"),
        (
            TINY.replace("conversion,,30", "visit,,").replace("conversion,,10", "visit,,"),
            ["bad.csv"],
            "conversion",
        ),
        ("", ["absent.csv"], "absent.csv"),
        ("sead = 1", ["--config", "bad.csv"], "sead"),
        ("", ["tiny.csv", "--methods", "best"], "last_touch"),
        ("", ["tiny.csv", "--map", "user_id"], "ROLE=COLUMN"),
        ("", ["tiny.csv", "--out", "bad.csv/out"], "not a writable folder"),
        ("", ["--spend", "tiny.csv"], "without events"),
    ],
)
def test_bad_input_exits_2_before_dagster_is_imported(site, text, arguments, cause):
    site.write("bad.csv", text)
    printed = site.command("run", *arguments, status=2, env=IMPORTS)
    assert cause in printed.partition("Error: ")[2]
    assert not imported(printed) & {"dagster", "mlflow"}
    assert not (site.folder / "out").exists()
