"""What leaves the pipeline: the output files, the MLflow run and the registered model."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

from assets.checks import QUESTIONS, Checked, asked_for, check_result, with_checks
from assets.metadata import metric_name, picture, show
from assets.wiring import Display, Store, Tracker
from attribution_dag import pipeline
from attribution_dag.answers.results import Results
from attribution_dag.pipeline import Attempt
from resources import history
from resources.campaigns import Campaign
from resources.outputs import run_outputs
from resources.tracking.connection import Unreachable, page_url, reachable
from resources.tracking.outbox import Record
from resources.tracking.registry import Entry, Registry

if TYPE_CHECKING:
    from attribution_dag.pipeline import Posterior

REPORTED = ["data_quality", "path_credit", "selection", "benchmarks", "attribution", "validation"]
TRACKED = ["credit", "incremental", "incremental_low", "incremental_high", "incremental_roas"]
ARTIFACTS = ["report.html", "credit.csv", "summary.json"]  # The others hold user ids.
OUT_OF_REACH = "MLflow is out of reach. The next run registers its fit."
NOT_REGISTERED = "The model is not registered yet, and the next run will try again."


def publishing_assets(campaign: Campaign) -> list[dg.AssetsDefinition]:
    name = campaign.name

    @dg.multi_asset(**with_checks(campaign, "report"), deps=[[name, asset] for asset in REPORTED])
    def report(
        context: dg.AssetExecutionContext, store: Store, tracker: Tracker, display: Display
    ) -> Checked:
        """The report and the data files, put in the output folder all at once."""
        from attribution_dag.report import charts, findings

        with tracker.watching(context) as record:
            results = pipeline.results(store.snapshot(name), store.attempts(name))
            results = replace(results, previous=history.previous_credit(store, name, results))
            found, drawn = findings(results), charts(results)
            verdicts = []
            for check, verdict in results.verdicts.items():
                if check in QUESTIONS["report"]:
                    verdicts.append(check_result(check, verdict.passed, found[check]))
                    if not verdict.passed:
                        display.warn(f"Check {check}: {found[check]}")
            _track(record, results, drawn)
            folder = _publish(store, record, results, display)
            display.publish(results, folder)
            show(context, _facts(results, folder, drawn))
        yield from asked_for(context, dg.Output(None), *verdicts)

    # It sends the run to MLflow, so it waits for whatever else logs to that run.
    @dg.multi_asset(
        **with_checks(campaign, "registered_model", "posterior", "report"),
        deps=[[name, "experiments"]],
    )
    def registered_model(
        context: dg.AssetExecutionContext,
        store: Store,
        tracker: Tracker,
        display: Display,
        posterior: Attempt["Posterior"],
        report: dict,
    ) -> Checked:
        """The run in MLflow, and its fit as a model version: the champion, unless it is worse."""
        with tracker.watching(context) as record:
            record.done("registered_model")  # A version needs a run that has already arrived.
            delivery = tracker.deliver(name)
            problem, entry = delivery.problem, None
            show(context, {"MLflow run": delivery.url and dg.MetadataValue.url(delivery.url)})
            if not delivery.run_id or posterior.skipped:
                show(context, {"skipped": posterior.skipped if delivery.run_id else OUT_OF_REACH})
            else:
                try:
                    entry = _register(store, name, delivery.run_id, report["failed"])
                except (Unreachable, OSError) as error:
                    problem = f"{NOT_REGISTERED} {error}"
                    display.warn(problem)
                else:
                    page = dg.MetadataValue.url(page_url(f"models/{name}/versions/{entry.version}"))
                    decision = {"version": entry.version, "decision": entry.reason}
                    show(context, {"model": page, **decision})
        arrived = check_result("in_mlflow", not problem, problem or "It did.")
        yield from asked_for(context, dg.Output(None), arrived)
        if entry:
            yield from asked_for(context, check_result("champion", entry.champion, entry.reason))

    return [report, registered_model]


def _track(record: Record, results: Results, charts: dict[str, str]) -> None:
    from attribution_dag.report import tables, write_csv

    headline = results.summary["headline"]
    metrics = {
        metric_name(method, column, channel): row[column]
        for method in {headline, "last_touch"}
        for channel, row in results.of(method).iterrows()
        for column in TRACKED
    }
    tags = {"headline": headline}
    for channel, evidence in results.effects["evidence"].items():
        tags[metric_name(headline, "evidence", channel)] = evidence
    if total := results.summary["total"]:
        tags["all_ads.evidence"] = total["evidence"]
    record.log(metrics=metrics, tags=tags)
    for name, svg in charts.items():
        record.artifact(f"charts/{name}.svg").write_text(svg, encoding="utf-8")
    for name, table in tables(results).items():
        write_csv(table, record.artifact(f"tables/{name}.csv"))


def _publish(store: Store, record: Record, results: Results, display: Display) -> Path:
    """Write the outputs and return their folder. Whatever can fail precedes the renaming."""
    from attribution_dag.report import write_outputs

    def write(draft: Path) -> None:
        write_outputs(results, draft)
        for name in ARTIFACTS:
            shutil.copyfile(draft / name, record.artifact(name))
        history.remember(store, record.campaign, results)

    outputs = run_outputs(store.snapshot(record.campaign).settings)
    outputs.publish(write)
    for warning in outputs.warnings:
        display.warn(warning)
    return outputs.folder


def _facts(results: Results, folder: Path, charts: dict[str, str]) -> dict[str, object]:
    return {
        "report": dg.MetadataValue.path(folder / "report.html"),
        "headline": results.summary["headline"],
        "channels": results.headline.reset_index().dropna(axis="columns", how="all"),
        "changes": None if results.changes is None else results.changes.reset_index(),
        "skipped methods": results.summary["skipped"] or None,
    } | {f"chart: {name}": picture(svg) for name, svg in charts.items()}


def _register(store: Store, campaign: str, run_id: str, failed_gates: list[str]) -> Entry:
    snapshot = store.snapshot(campaign)
    model = pipeline.stored_model(store.attempts(campaign), snapshot.settings)
    lead = partial(pipeline.lead, model, dataset=snapshot.dataset)
    fingerprint = store.fingerprint(campaign, "posterior")
    with reachable():
        return Registry(campaign).register(model, fingerprint, run_id, failed_gates, lead)
