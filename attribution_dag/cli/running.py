"""`run`: check the settings and the input, then materialize the same assets as the UI."""

import signal
from pathlib import Path
from typing import Any

from attribution_dag.cli.terminal import Terminal
from attribution_dag.errors import InputError, NotConverged
from resources.campaigns import describe
from resources.home import dagster_instance, home
from resources.outputs import run_outputs
from resources.source import EventSource

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_campaign(config: Path | None, flags: dict[str, Any], once: dict[str, Any]) -> None:
    home()  # A later release's home is refused before the input is read.
    campaign = describe(config, flags)
    settings = campaign.settings(once)
    full = settings.validation == "full"
    run_outputs(settings, *["validation.csv"] * full)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Close the run's records first.
    with Terminal() as terminal:
        terminal.begin("events")
        source = EventSource(ready=EventSource().read(settings))

        # Dagster is imported only now, so that bad input is refused without waiting for it.
        import dagster as dg
        from sqlalchemy.exc import OperationalError

        from assets.graph import definitions, job_name

        job = definitions([campaign], source, terminal).resolve_job_def(job_name(campaign))
        campaign.remember()
        try:
            with dagster_instance() as instance:
                job.execute_in_process(QUIET, instance)
        except dg.Failure as failure:
            if isinstance(failure.__cause__, InputError | NotConverged):
                raise failure.__cause__ from None
            raise
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except OperationalError as error:
            raise OSError(f"Dagster cannot record the run: {error.orig}") from None
    terminal.conclude(with_tests=full)
