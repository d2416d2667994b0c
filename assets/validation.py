"""The tests of the estimator on the campaign's own log."""

from typing import TYPE_CHECKING

import dagster as dg

from assets.metadata import show
from assets.wiring import Compute, Store, Tracker, within
from attribution_dag import pipeline
from attribution_dag.inputs.snapshot import Snapshot
from attribution_dag.pipeline import Attempt
from resources.campaigns import Campaign

if TYPE_CHECKING:
    from attribution_dag.pipeline import FunnelResults, PathResults, Posterior, Validation


def validation_assets(campaign: Campaign) -> list[dg.AssetsDefinition]:
    @dg.asset(**within(campaign, "events", "path_credit", "posterior", "attribution"))
    def validation(
        context: dg.AssetExecutionContext,
        store: Store,
        tracker: Tracker,
        compute: Compute,
        events: Snapshot,
        path_credit: Attempt["PathResults"],
        posterior: Attempt["Posterior"],
        attribution: Attempt["FunnelResults"],
    ) -> Attempt["Validation"]:
        """Placebos added to the log. With `validation: full`, every test with a known answer."""
        from attribution_dag.report import write_csv

        with tracker.watching(context) as record:
            tested = store.cached(
                context,
                lambda settings: pipeline.validation(
                    events.dataset,
                    posterior.value,
                    attribution.value,
                    path_credit.result,
                    settings,
                    compute.map,
                ),
            )
            if not tested.skipped:
                table, figures = tested.value.table, tested.value.summary()
                write_csv(table, record.artifact("validation.csv"))
                record.log(metrics={f"validation.{name}": x for name, x in figures.items()})
                show(context, {**figures, "table": table, "left out": tested.value.skipped or None})
        return tested

    return [validation]
