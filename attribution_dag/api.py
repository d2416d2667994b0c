"""The whole pipeline as one Python call, with no server and no state."""

import time
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from attribution_dag.answers.results import Results
    from attribution_dag.inputs.dataset import Dataset
    from attribution_dag.pipeline import Attempts, Candidate
    from attribution_dag.settings import Settings


def attribute(
    dataframe: pd.DataFrame,
    settings: Settings | dict[str, Any] | None = None,
    *,
    conversions: pd.DataFrame | None = None,
    spend: pd.DataFrame | None = None,
    **overrides: Any,
) -> Results:
    """Attribute an event log or a path table, by the same steps as `attribution-dag run`.

    Any setting can be a keyword, as in `attribute(log, seed=1, funnel={"states": [3]})`.
    Raises `InputError` for bad input or settings, and `NotConverged` if the fit fails its gate.
    """
    # Importing the package must stay quick, because `--help` does it too.
    from attribution_dag import configuration, inputs, pipeline
    from attribution_dag.inputs.snapshot import Snapshot

    chosen = configuration.combine(settings or {}, overrides)
    start = time.perf_counter()
    dataset = inputs.from_frame(dataframe, chosen, conversions=conversions, spend=spend)
    snapshot = Snapshot(dataset, chosen, time.perf_counter() - start)
    return pipeline.results(snapshot, run_steps(dataset, chosen))


def validate(
    dataframe: pd.DataFrame, settings: Settings | dict[str, Any] | None = None, **options: Any
) -> Results:
    """Attribute a log as `attribute` does, and run every test. They are in `results.validation`."""
    return attribute(dataframe, settings, **options | {"validation": "full"})


def run_steps(dataset: Dataset, settings: Settings) -> Attempts:
    """Attempt each step in turn, on this machine's cores."""
    from attribution_dag import pipeline
    from attribution_dag.parallel import on_threads
    from attribution_dag.pipeline import attempt

    path_credit = attempt(lambda: pipeline.path_credit(dataset, settings))
    journeys = attempt(lambda: pipeline.journeys(dataset, settings))
    split = attempt(lambda: pipeline.split(journeys.value, settings))
    clock = attempt(lambda: pipeline.clock(journeys.value, split.value, settings, on_threads))

    def candidate(states: int) -> Candidate:
        return pipeline.candidate(
            journeys.value, clock.value, split.value, states, settings, on_threads
        )

    candidates = {states: attempt(partial(candidate, states)) for states in pipeline.CANDIDATES}
    selection = attempt(lambda: pipeline.selection(candidates, settings))
    posterior = attempt(
        lambda: pipeline.posterior(journeys.value, selection.value, settings, on_threads)
    )
    benchmarks = attempt(
        lambda: pipeline.benchmarks(
            journeys.value, split.value, selection.value, settings, on_threads
        )
    )
    attribution = attempt(
        lambda: pipeline.attribution(journeys.value, posterior.value, settings, on_threads)
    )
    validation = attempt(
        lambda: pipeline.validation(
            dataset, posterior.value, attribution.value, path_credit.result, settings, on_threads
        )
    )
    return pipeline.Attempts(
        path_credit=path_credit,
        journeys=journeys,
        split=split,
        clock=clock,
        candidates=candidates,
        selection=selection,
        posterior=posterior,
        benchmarks=benchmarks,
        attribution=attribution,
        validation=validation,
    )
