"""The chance to convert over steps whose visits are not known yet."""

import numpy as np
from scipy import special

from attribution_dag.funnel.model.likelihood import beliefs, log_likelihoods
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steps import Steps


def converting_only(model: Model, coefficients: np.ndarray) -> np.ndarray:
    """Thin each rate of visits to the visits that convert.

    The likelihood of steps without outcomes is then the chance of not converting in them. It
    leaves out what a future visit would add to the visits after it.
    """
    design, thinned = model.design, coefficients.copy()
    intercepts, effects = model.intercepts(thinned), model.effects(thinned)
    visit, convert = design.marks("visit"), design.marks("conversion")
    on_visits, on_converting = effects[:, :, visit], effects[:, :, convert]
    in_visit = design.feature_of("in a visit")
    lift = 0 if in_visit is None else on_converting[:, [in_visit]]
    chance = special.expit(intercepts[:, :, convert] + lift)
    typical = chance.mean(1, keepdims=True)
    if design.vocabulary.event_clock:  # Page views come many to a step, and one is enough.
        intercepts[:, :, visit] = np.log(-np.expm1(-np.exp(intercepts[:, :, visit])))
        on_visits[:] = 0
    intercepts[:, :, visit] += np.log(chance)
    # Two boosts multiply, and a recency's square has half its area.
    recency = np.array([feature.recency for feature in design.features])[:, None]
    both = np.where(recency, 1 + on_visits / 2, 1)
    effects[:, :, visit] = on_visits + (1 - typical) * on_converting * both
    model.click_rates(thinned)[:] *= typical
    return thinned


def final_beliefs(model: Model, steps: Steps, coefficients: np.ndarray) -> np.ndarray:
    """Return P(user type, stage) at each journey's end, as (journey, type, stage)."""
    row, lane = steps.last_cell()
    return beliefs(model, steps, coefficients[0])[row, :, :, lane]


def chance_ahead(
    model: Model, coefficients: np.ndarray, belief: np.ndarray, ahead: Steps
) -> np.ndarray:
    """Return each journey's chance to convert in the steps ahead, from its final beliefs."""
    # One row of coefficients for each user type and stage that the future might start from.
    starts = np.repeat(converting_only(model, coefficients), belief[0].size, 0)
    model.first_stage(starts)[:] = np.eye(len(starts)).reshape(-1, *belief.shape[1:])
    converts = -np.expm1(np.minimum(log_likelihoods(model, ahead, starts), 0))
    return np.sum(converts.T * belief.reshape(len(belief), -1), 1)
