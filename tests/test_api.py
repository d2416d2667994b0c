"""The pipeline as a Python call."""

import sys

import pandas as pd

import attribution_dag
from tests.harness import IMPORTS, imported


def test_python_gives_the_commands_numbers_and_keeps_no_state(fitted, shop_log, site):
    before = set(site.folder.rglob("*"))
    funnel = {"states": [2], "period_days": 7, "half_life_days": 14}
    results = attribution_dag.attribute(shop_log.sample(frac=1, random_state=0), funnel=funnel)
    assert (results.summary["headline"], results.summary["converged"]) == ("funnel", True)
    pd.testing.assert_frame_equal(results.credit, fitted.credit(), rtol=1e-9, check_dtype=False)
    assert set(site.folder.rglob("*")) == before


def test_the_import_is_light_and_still_reaches_the_report(site):
    python = {"command": [sys.executable, "-c"], "env": IMPORTS}
    assert not imported(site.command("import attribution_dag", **python)) & {"pandas", "pydantic"}
    script = """
import attribution_dag, pandas
results = attribution_dag.attribute(pandas.read_csv("tiny.csv"), methods=["linear"])
attribution_dag.report.write_outputs(results, ".")
"""
    assert not imported(site.command(script, **python)) & {"numba", "arviz", "dagster", "mlflow"}
    assert site.summary(".")["headline"] == "linear"
