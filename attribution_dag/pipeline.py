"""The steps from a dataset to its results. The assets and `attribute()` both call these.

A step raises `Unsupported` if the data or the settings rule it out, and `attempt` turns that into
a value. Each step imports its own part of the library, so that a run without a fitted method
never loads the compiler or the sampler.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from attribution_dag.answers.results import Results, gather
from attribution_dag.configuration import STATE_COUNTS
from attribution_dag.credit import credit_table, rows_of
from attribution_dag.errors import Unsupported
from attribution_dag.methods import BENCHMARKS, FITTED

if TYPE_CHECKING:
    from attribution_dag.funnel.contest import Lead
    from attribution_dag.funnel.data.journeys import Journeys
    from attribution_dag.funnel.data.split import Split
    from attribution_dag.funnel.fit.candidates import Candidate
    from attribution_dag.funnel.fit.posterior import Posterior
    from attribution_dag.funnel.fit.selection import Selection
    from attribution_dag.funnel.model.design import Clock
    from attribution_dag.funnel.results import FunnelResults, Validation
    from attribution_dag.funnel.rivals.comparison import Comparison
    from attribution_dag.inputs.dataset import Dataset
    from attribution_dag.inputs.snapshot import Snapshot
    from attribution_dag.parallel import Mapper
    from attribution_dag.paths import PathResults
    from attribution_dag.settings import Settings
    from attribution_dag.stored.model import StoredModel

CANDIDATES = {states: f"fit_{states}_states" for states in STATE_COUNTS}
"""The name of the step that fits each state count."""


@dataclass(frozen=True)
class Attempt[T]:
    """A step's result and the time it took, or else the reason that it was skipped."""

    result: T | None = None
    skipped: str | None = None
    seconds: float = 0.0

    @property
    def value(self) -> T:
        """The result. A step that asks for a missing one is skipped for the same reason."""
        if self.result is None:
            raise Unsupported(self.skipped)
        return self.result

    def __class_getitem__(cls, _: object) -> type:
        # Dagster resolves annotations, and `Attempt["Posterior"]` must not need the sampler.
        return cls


def attempt[T](step: Callable[[], T]) -> Attempt[T]:
    """Do a step and time it, or say why it cannot be done."""
    start = time.perf_counter()
    try:
        return Attempt(step(), seconds=time.perf_counter() - start)
    except Unsupported as reason:
        return Attempt(skipped=str(reason))


@dataclass(frozen=True)
class Attempts:
    """Every step of one run. `candidates` are by state count."""

    path_credit: Attempt[PathResults]
    journeys: Attempt[Journeys]
    split: Attempt[Split]
    clock: Attempt[Clock]
    candidates: Mapping[int, Attempt[Candidate]]
    selection: Attempt[Selection]
    posterior: Attempt[Posterior]
    benchmarks: Attempt[Comparison]
    attribution: Attempt[FunnelResults]
    validation: Attempt[Validation]

    @property
    def seconds(self) -> dict[str, float]:
        """The time of each step that was not skipped, by its name."""
        steps: dict[str, Attempt] = {}
        for name, step in vars(self).items():
            many = name == "candidates"
            steps |= {CANDIDATES[states]: step[states] for states in step} if many else {name: step}
        return {name: step.seconds for name, step in steps.items() if not step.skipped}


def path_credit(dataset: Dataset, settings: Settings) -> PathResults:
    from attribution_dag import paths

    return paths.path_credit(dataset, settings)


def journeys(dataset: Dataset, settings: Settings) -> Journeys:
    _require_any(FITTED, settings)
    from attribution_dag.funnel.data.building import build_journeys
    from attribution_dag.funnel.effects.kinds import kinds_of
    from attribution_dag.funnel.effects.lift_tests import check_dates

    built = build_journeys(dataset, settings)
    # Only the last step uses these settings, and a mistake in them should not cost a fit.
    kinds_of(built.vocabulary.channels, settings)
    check_dates(dataset, settings)
    return built


def split(journeys: Journeys, settings: Settings) -> Split:
    from attribution_dag.funnel.data.split import split_users

    return split_users(journeys, settings)


def clock(journeys: Journeys, split: Split, settings: Settings, mapper: Mapper) -> Clock:
    from attribution_dag.funnel.fit.clock import choose_clock

    return choose_clock(journeys, split, settings, mapper)


def candidate(
    journeys: Journeys, clock: Clock, split: Split, states: int, settings: Settings, mapper: Mapper
) -> Candidate:
    if states not in settings.funnel.states:
        raise Unsupported("This count is not among funnel.states.")
    from attribution_dag.funnel.fit.candidates import fit_candidate

    return fit_candidate(journeys, clock, split, states, settings, mapper)


def selection(candidates: Mapping[int, Attempt[Candidate]], settings: Settings) -> Selection:
    """Choose among the candidates that were fitted. One is enough."""
    fitted = [each.value for each in candidates.values() if not each.skipped]
    if not fitted:
        raise Unsupported(candidates[min(settings.funnel.states)].skipped)
    from attribution_dag.funnel.fit.selection import select_states

    return select_states(fitted)


def posterior(
    journeys: Journeys,
    selection: Selection,
    settings: Settings,
    mapper: Mapper,
    progress: Callable[[int, int], None] | None = None,
) -> Posterior:
    """Raises `NotConverged`, which stops the run, if the fit fails its gate."""
    _require_any(["funnel"], settings)
    from attribution_dag.funnel.fit.sampling import sample_posterior

    return sample_posterior(journeys, selection, settings, mapper, progress)


def benchmarks(
    journeys: Journeys, split: Split, selection: Selection, settings: Settings, mapper: Mapper
) -> Comparison:
    from attribution_dag.funnel.rivals.comparison import compare_models

    return compare_models(journeys, split, selection, settings, mapper)


def attribution(
    journeys: Journeys, posterior: Posterior, settings: Settings, mapper: Mapper
) -> FunnelResults:
    from attribution_dag.funnel.effects.attribution import attribute_funnel

    return attribute_funnel(journeys, posterior, settings, mapper)


def validation(
    dataset: Dataset,
    posterior: Posterior,
    funnel: FunnelResults,
    paths: PathResults | None,
    settings: Settings,
    mapper: Mapper,
) -> Validation:
    from attribution_dag.funnel.validation.trials import validate

    holdouts = rows_of(credit_table([paths.credit] if paths else [], {}), "ipw")
    return validate(dataset, posterior, funnel, holdouts, settings, mapper)


def results(snapshot: Snapshot, steps: Attempts) -> Results:
    """Gather the steps' answers, and the reason for each fitted method that has none."""
    reasons = {"funnel": steps.attribution.skipped}
    reasons |= dict.fromkeys(BENCHMARKS, steps.benchmarks.skipped)
    if steps.benchmarks.result:
        reasons |= steps.benchmarks.result.skipped
    return gather(
        snapshot.dataset,
        snapshot.settings,
        paths=steps.path_credit.result,
        selection=steps.selection.result,
        comparison=steps.benchmarks.result,
        diagnostics=None if steps.posterior.skipped else steps.posterior.value.diagnostics,
        funnel=steps.attribution.result,
        validation=steps.validation.result,
        untested=steps.validation.skipped,
        skipped={method: reason for method, reason in reasons.items() if reason},
        seconds={"events": snapshot.seconds} | steps.seconds,
        truth=snapshot.truth,
    )


def stored_model(steps: Attempts, settings: Settings) -> StoredModel:
    """Return what scores new users, with the candidate that later fits are compared with."""
    fit = steps.posterior.value
    from attribution_dag.stored.model import StoredModel

    # The sampler may have fallen back on another state count than was selected.
    sampled = steps.candidates[fit.states].value
    return StoredModel(fit.median(), sampled.at_mode(), settings)


def lead(challenger: StoredModel, champion: StoredModel, dataset: Dataset) -> Lead:
    """Return the challenger's lead on the users that neither has seen, and its standard error."""
    from attribution_dag.funnel.contest import held_out_lead

    return held_out_lead(
        challenger.training, champion.training, dataset, challenger.settings, champion.settings
    )


def _require_any(methods: Iterable[str], settings: Settings) -> None:
    if settings.methods and not set(settings.methods) & set(methods):
        raise Unsupported("No method that needs it was asked for.")
