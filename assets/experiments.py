"""The tests that a run proposes, for Dagster and MLflow."""

import dagster as dg

from assets.metadata import show
from assets.wiring import Tracker, within
from resources.campaigns import Campaign


def experiment_assets(campaign: Campaign) -> list[dg.AssetsDefinition]:
    @dg.asset(**within(campaign, "report"))
    def experiments(context: dg.AssetExecutionContext, tracker: Tracker, report: dict) -> None:
        """The test of each channel that would settle the most money, the best first."""
        from attribution_dag.report import write_csv
        from attribution_dag.report.sections.experiments import experiments_section

        with tracker.watching(context) as record:
            proposed = report["experiments"]
            write_csv(proposed.table, record.artifact("experiments.csv"))
            section = experiments_section(proposed)
            facts = {
                "next": " ".join([f"{section.title}.", *section.sentences]),
                "tests": proposed.table if section.table else None,
                "untestable": " ".join(section.untestable) or None,
            }
            show(context, facts)

    return [experiments]
