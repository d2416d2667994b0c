"""Fit one model to the training users, and measure it on those held out."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from attribution_dag.errors import Unsupported
from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.data.split import Split
from attribution_dag.funnel.fit.failures import guarded, require_finite
from attribution_dag.funnel.fit.forecasts import forecast, funnel_terms
from attribution_dag.funnel.fit.modes import best_mode, laplace
from attribution_dag.funnel.fit.subsample import MOST_STEPS, draw_panel
from attribution_dag.funnel.model.density import Density, Panel
from attribution_dag.funnel.model.design import Clock, Design, design_for
from attribution_dag.funnel.model.fitted import FittedModel
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.funnel.model.steps import Stepper
from attribution_dag.parallel import Mapper, on_threads, one_blas_thread
from attribution_dag.settings import Settings

STARTS = 4


@dataclass(frozen=True)
class Candidate:
    """A model's mode on the training users, and its log-likelihood for each held-out user.

    `forecast_errors` are the same users' `errors` in its `Forecast`.
    """

    design: Design
    mode: np.ndarray
    measures: dict[str, float]
    held_out: np.ndarray
    forecast_errors: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def states(self) -> int:
        return self.design.states

    def at_mode(self) -> FittedModel:
        """Return the model that contests the champion."""
        return FittedModel.of(self.design, self.mode)


def fit_candidate(
    journeys: Journeys,
    clock: Clock,
    split: Split,
    states: int,
    settings: Settings,
    mapper: Mapper = on_threads,
) -> Candidate:
    """Fit the full model with this many states, counting "converted", or raise Unsupported."""
    if journeys.evidence.copied_times and states > min(settings.funnel.states):
        raise Unsupported(
            "Most conversions carry the very time of an impression, and further stages would only "
            "fit that. Log each conversion at its own time."
        )
    return fit_design(journeys, design_for(journeys, clock, states - 1), split, settings, mapper)


@one_blas_thread
@guarded
def fit_design(
    journeys: Journeys, design: Design, split: Split, settings: Settings, mapper: Mapper
) -> Candidate:
    """Find a model's best mode, and take the paper's three measures of it."""
    converted = journeys.converted
    for side, users, way in [
        ("held-out", split.held_out, "Raise"),
        ("training", ~split.held_out, "Lower"),
    ]:
        if not converted[users].any():
            raise Unsupported(f"None of the {side} users converted. {way} funnel.validation_share.")
    model, stepper = Model(design), stepper_for(journeys, design)
    training = draw_panel(stepper, ~split.held_out, MOST_STEPS * 0.75, settings.seed)
    density = Density(model, stepper, training)
    rng = np.random.default_rng([settings.seed, design.stages])
    mode = best_mode(density, rng, STARTS, mapper)[1]
    validation = held_out_panel(stepper, split, settings.seed)
    held_out = Density(model, stepper, validation)
    by_user = held_out.by_user(mode)
    require_finite(by_user)
    # The forecast has only a level and a slope left to learn, so fewer users will do.
    few = draw_panel(stepper, ~split.held_out, MOST_STEPS * 0.15, settings.seed)
    ahead = forecast(partial(funnel_terms, model, mode), journeys, few, validation)
    measures = {
        "log_marginal_density": laplace(density, mode, rng, mapper)[0] - density.factorials,
        "validation_log_likelihood": by_user.sum() - held_out.factorials,
        **ahead.measures,
    }
    measures = {name: float(x) for name, x in measures.items()}
    return Candidate(design, mode, measures, by_user, ahead.errors)


def held_out_panel(stepper: Stepper, split: Split, seed: int) -> Panel:
    """Return the users that every model is measured on."""
    return draw_panel(stepper, split.held_out, MOST_STEPS * 5, seed)
