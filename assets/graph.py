"""Puts the assets, jobs, automation and resources of some campaigns together."""

import logging
from collections.abc import Iterator

import dagster as dg

from assets import automation, figures
from assets.data import data_assets
from assets.experiments import experiment_assets
from assets.fit import method_assets, selection_assets
from assets.publish import publishing_assets
from assets.validation import validation_assets
from attribution_dag.errors import InputError
from attribution_dag.settings import RefitSettings
from resources.campaigns import Campaign
from resources.compute import Compute
from resources.display import Display
from resources.io_manager import StoredInputs
from resources.source import EventSource
from resources.store import Store
from resources.tracking.tracker import Tracker


@dg.resource(description="Stored assets, under ATTRIBUTION_DAG_HOME.")
def store() -> Iterator[Store]:
    with Store() as opened:
        yield opened


# Needing the store makes this close first, while the campaign is still locked.
@dg.resource(description="MLflow.", required_resource_keys={"store", "display"})
def tracker(context: dg.InitResourceContext) -> Iterator[Tracker]:
    assert context.instance and context.run
    needs = context.resources
    with Tracker(context.instance, context.run.run_id, needs.store, needs.display) as opened:
        yield opened


@dg.io_manager(
    description="Loads inputs from the store.", required_resource_keys={"store", "tracker"}
)
def stored_inputs(context: dg.InitResourceContext) -> StoredInputs:
    return StoredInputs(context.resources.store, context.resources.tracker)


@dg.resource(
    description="This machine's cores, or a Dask cluster.",
    config_schema={"address": dg.Field(str, is_required=False, description="A Dask scheduler.")},
)
def compute(context: dg.InitResourceContext) -> Iterator[Compute]:
    with Compute(context.resource_config.get("address")) as opened:
        yield opened


@dg.resource(description="Progress and warnings, in the run's log.")
def logged(context: dg.InitResourceContext) -> Display:
    return Display(context.log)


def campaign_assets(campaign: Campaign) -> list[dg.AssetsDefinition]:
    parts = (
        data_assets,
        selection_assets,
        method_assets,
        validation_assets,
        publishing_assets,
        experiment_assets,
    )
    return [asset for part in parts for asset in part(campaign)]


def job_name(campaign: Campaign) -> str:
    return f"run_{campaign.name}"


def definitions(
    campaigns: list[Campaign], source: EventSource | None = None, display: Display | None = None
) -> dg.Definitions:
    """Give each campaign its own assets, a job for all of them, a schedule and a sensor."""
    assets, jobs, schedules, sensors = [], [], [], [automation.outbox_sensor(campaigns)]
    for campaign in campaigns:
        own = campaign_assets(campaign)
        job = dg.define_asset_job(job_name(campaign), own, description="From events to the report.")
        refit = _refit_settings(campaign)
        assets += own
        jobs.append(job)
        schedules.append(automation.schedule(campaign, refit, job))
        sensors.append(automation.new_data_sensor(campaign, refit, job))
    return dg.Definitions(
        assets=assets,
        jobs=[*jobs, figures.paper_figures],
        schedules=schedules,
        sensors=sensors,
        # A process for each step would spend longer on imports than the demo does on fitting.
        executor=dg.in_process_executor,
        resources={
            "source": source or EventSource(),
            "store": store,
            "io_manager": stored_inputs,
            "tracker": tracker,
            "compute": compute,
            "display": display or logged,
        },
    )


def _refit_settings(campaign: Campaign) -> RefitSettings:
    """One campaign's lost or broken settings file must not take the others out of the UI."""
    try:
        return campaign.settings().refit
    except InputError as error:
        logging.getLogger(__name__).warning("%s will not run by itself. %s", campaign.name, error)
        return RefitSettings()
