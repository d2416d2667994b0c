"""The `experiment` command, and the same table in the run's folder and in MLflow."""

import re
from pathlib import Path

import pandas as pd
import pytest

from attribution_dag import InputError
from attribution_dag.cli.proposing import propose_tests
from resources.store import Store
from tests.harness import IMPORTS, imported, runs


def test_experiment_writes_the_last_runs_tests_without_loading_a_fit_or_a_server(shop, tmp_path):
    printed = shop.command("experiment", "--out", "next", env=IMPORTS)
    assert not imported(printed) & {"dagster", "mlflow", "numba", "scipy"}
    written = shop.outputs("next")["experiments.csv"]
    assert written.startswith(b"channel,holdout_share,weeks,detectable_lift,conversions_forgone,")
    assert written == shop.outputs()["experiments.csv"]
    [run] = runs(shop.mlflow, "shop")
    logged = shop.mlflow.download_artifacts(run.info.run_id, "experiments.csv", str(tmp_path))
    assert Path(logged).read_bytes() == written

    first = pd.read_csv(shop.folder / "next/experiments.csv")["channel"][0]
    assert f"withheld,{first}\n" in printed
    page = shop.outputs()["report.html"].decode()
    assert f"“{first}”" in re.search('(?s)<section id="experiment">.*?<details>', page)[0]


def test_experiment_refuses_a_users_own_file_and_a_campaign_that_never_ran(shop):
    own = shop.write("mine/experiments.csv", "channel,notes")
    with pytest.raises(InputError, match="not from an earlier run"):
        propose_tests(shop.folder / "shop.toml", {}, own.parent, None)
    assert own.read_text() == "channel,notes"
    with pytest.raises(InputError, match="'other' has no earlier run"):
        propose_tests(None, {"campaign": "other"}, None, None)


def test_experiment_asks_for_a_run_if_there_is_none_or_it_is_of_an_earlier_version(site):
    with pytest.raises(InputError, match="There is no earlier run"):
        propose_tests(None, {}, None, None)
    assert not (site.folder / "out").exists()
    Store().save("shop", "report", "earlier", {"headline": "funnel", "files": []})
    with pytest.raises(InputError, match="earlier version"):
        propose_tests(None, {}, None, None)
