"""The test that all models share: from the log's first half, who converts in its second?

A model sees the same rows of a user as every other does. It gives terms for each user, and a logit
on those is fitted to the training users and scored on the held-out ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from attribution_dag.funnel.data.halfway import halfway
from attribution_dag.funnel.data.journeys import Journeys, subset
from attribution_dag.funnel.model.density import Panel
from attribution_dag.funnel.model.forecast import chance_ahead, final_beliefs
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import scoring_stepper
from attribution_dag.funnel.model.steps import user_shards

SPREAD = 5.0  # Of the prior on each of a logit's slopes.


class Forecast(NamedTuple):
    """`errors` has each held-out user's part of the mean squared error."""

    measures: dict[str, float]
    errors: np.ndarray


def forecast(
    terms_of: Callable[[Journeys], np.ndarray], journeys: Journeys, training: Panel, held_out: Panel
) -> Forecast:
    """Score a model's terms. There are no measures if halfway there is nobody to forecast."""
    half = halfway(journeys, np.append(training.users, held_out.users))
    asked, weight = np.flatnonzero(half.asked), np.append(training.weight, held_out.weight)
    known, errors = asked < len(training.users), np.zeros(len(held_out.users))
    if known.all() or not known.any():
        return Forecast({}, errors)
    terms = np.column_stack([np.ones(len(asked)), terms_of(subset(half.journeys, asked)[0])])
    converts, weight = half.converts_later[asked], weight[asked]
    odds = terms[~known] @ logit_mode(terms[known], converts[known], weight[known])[0]
    converts, weight = converts[~known], weight[~known]
    squares = weight * (special.expit(odds) - converts) ** 2 / weight.sum()
    errors[asked[~known] - len(training.users)] = squares
    measures = {
        "conversion_log_likelihood": float(weight @ log_chances(odds, converts)),
        "conversion_rmse": float(np.sqrt(squares.sum())),
    }
    return Forecast(measures, errors)


def funnel_terms(model: Model, theta: np.ndarray, journeys: Journeys) -> np.ndarray:
    """Return the log of the chance that `score` would give. It counts on no further ads."""
    coefficients, chances = model.coefficients(theta), []
    for stepper in user_shards(scoring_stepper(journeys, model.design)):
        steps = stepper.pack_everyone()
        belief = final_beliefs(model, steps, coefficients)
        chances.append(chance_ahead(model, coefficients, belief, stepper.future(steps)))
    return np.log(np.maximum(np.concatenate(chances), 1e-5))


def gap_error(one: np.ndarray, other: np.ndarray) -> float:
    """Return the paired standard error of the gap in RMSE between two forecasts' `errors`."""
    first, second = (each / (2 * np.sqrt(max(each.sum(), 1e-24))) for each in (one, other))
    return float(np.std(first - second) * np.sqrt(len(one)))


def log_chances(odds: np.ndarray, converted: np.ndarray) -> np.ndarray:
    """Return the log of the chance that these log-odds gave to what each user did."""
    return special.log_expit(np.where(converted, odds, -odds))


def logit_mode(
    terms: np.ndarray, converted: np.ndarray, weight: np.ndarray | float = 1.0
) -> tuple[np.ndarray, float]:
    """Return the posterior mode by Newton's method, and Laplace's log marginal density."""
    slopes, prior = np.zeros(terms.shape[1]), np.eye(terms.shape[1]) / SPREAD**2
    for _ in range(50):
        chance = special.expit(terms @ slopes)
        curvature = (terms.T * (weight * chance * (1 - chance))) @ terms + prior
        gradient = terms.T @ (weight * (converted - chance)) - prior @ slopes
        step = np.linalg.solve(curvature, gradient)
        slopes += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-8:
            break
    fit = np.sum(weight * log_chances(terms @ slopes, converted))
    narrowing = np.linalg.slogdet(curvature * SPREAD**2).logabsdet
    return slopes, fit - slopes @ prior @ slopes / 2 - narrowing / 2
