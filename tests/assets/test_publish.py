"""What a run leaves in MLflow, and the checks on its report."""

import arviz
import dagster as dg

from assets.graph import definitions
from resources.campaigns import describe
from resources.home import dagster_instance
from resources.store import Store
from tests.harness import checks, runs


def test_mlflow_has_the_run_its_children_its_posterior_and_its_report(fitted, tmp_path):
    client = fitted.mlflow
    [parent] = runs(client, "shop")
    children = {run.info.run_name: run for run in runs(client, "shop", children=True)}
    assert set(children) == {"2 states", "logit", "latent_class", "funnel_no_het", "funnel"}
    assert {run.info.status for run in (parent, *children.values())} == {"FINISHED"}
    assert children["2 states"].data.metrics["validation_log_likelihood"] < 0
    assert parent.data.params["funnel.states"] == "[2]"
    display = fitted.credit().set_index(["method", "channel"]).loc["funnel", "display"]
    assert parent.data.metrics["funnel.incremental.display"] == display["incremental"]
    assert parent.data.tags["funnel.evidence.display"] == display["evidence"]
    assert parent.data.tags["all_ads.evidence"] == fitted.summary()["total"]["evidence"]

    client.download_artifacts(parent.info.run_id, "", str(tmp_path))
    posterior = arviz.from_netcdf(tmp_path / "posterior.nc").posterior
    assert posterior.sizes["chain"] == parent.data.metrics["chains"]
    assert (tmp_path / "report.html").read_bytes() == fitted.outputs()["report.html"]
    assert (tmp_path / "charts/channels.svg").exists()
    assert not [file for file in tmp_path.rglob("*") if file.suffix in (".pkl", ".parquet")]


def test_a_channel_that_has_left_its_last_interval_is_flagged(shop):
    earlier = shop.credit()
    earlier.loc[earlier["channel"] == "video", ["incremental_low", "incremental_high"]] = 150, 170
    kept = {"headline": "funnel", "credit": earlier, "files": []}
    Store().save("shop", "report", "earlier", kept)
    result = shop.materialize(config="shop.toml", only=["report"])
    stability = checks(result)["stability"]
    assert not stability.passed
    assert "video" in stability.metadata["finding"].value
    assert "display" not in stability.metadata["finding"].value


def test_a_check_that_does_not_apply_is_shown_as_skipped(site):
    result = site.materialize({"methods": ["linear"], "input": {"files": ["tiny.csv"]}})
    assert set(checks(result)) == {"clean", "adds_up", "in_mlflow"}
    key = dg.AssetCheckKey(dg.AssetKey(["default", "report"]), "held_out")
    with dagster_instance() as instance:
        [planned] = instance.event_log_storage.get_asset_check_execution_history(key, limit=1)
        # The UI says "skipped" of a check that is still only planned when its run has succeeded.
        assert planned.status.value == "PLANNED"
        assert instance.get_run_by_id(planned.run_id).is_success


def test_the_effect_of_all_ads_is_tracked_with_its_interval(fitted):
    metrics = runs(fitted.mlflow, "shop")[0].data.metrics
    for names in (("low", "incremental", "high"), ("value_low", "value", "value_high")):
        low, mean, high = (metrics[f"all_ads.{name}"] for name in names)
        assert low < mean < high


def test_a_check_can_be_run_alone(site):
    flags = {"methods": ["linear"], "input": {"files": ["tiny.csv"]}}
    assert site.materialize(flags).success
    key = dg.AssetCheckKey(dg.AssetKey(["default", "report"]), "adds_up")
    job = definitions([describe(None, flags)]).resolve_job_def("run_default")
    with dagster_instance() as instance:
        result = job.get_subset(
            asset_check_selection={key}, asset_selection=set()
        ).execute_in_process(instance=instance)
    assert set(checks(result)) == {"adds_up"}
    assert not result.get_asset_materialization_events()
