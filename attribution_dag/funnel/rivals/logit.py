"""The paper's simplest benchmark: a logit of converting on each user's counts of ads."""

import numpy as np
import pandas as pd
from scipy import special

from attribution_dag.funnel.data.halfway import visits_of
from attribution_dag.funnel.data.journeys import INSTANT, Journeys
from attribution_dag.funnel.data.split import Split
from attribution_dag.funnel.fit.failures import guarded
from attribution_dag.funnel.fit.forecasts import forecast, log_chances, logit_mode
from attribution_dag.funnel.model.density import Panel
from attribution_dag.funnel.rivals.answer import RivalAnswer, tabulate


@guarded
def fit_logit(journeys: Journeys, split: Split, validation: Panel) -> RivalAnswer:
    """An ad earns the step that it makes in its user's probability of converting."""
    types, converted = len(journeys.vocabulary.ad_types), journeys.converted
    users, bought = len(converted), journeys.conversion_moment >= 0
    buyer = journeys.moments.user[journeys.conversion_moment[bought]]
    last = np.where(converted, -np.inf, np.inf)
    np.maximum.at(last, buyer, journeys.moments.time[journeys.conversion_moment[bought]] + INSTANT)
    user = journeys.ads.user
    counted = journeys.served & (journeys.ads.time <= last[user])
    user, ad_type = user[counted], journeys.ads.type[counted]
    terms = np.ones((users, 1 + types))
    for t in range(types):
        terms[:, 1 + t] = np.bincount(user[ad_type == t], minlength=users)

    held_out = split.held_out
    slopes, evidence = logit_mode(terms[~held_out], converted[~held_out])
    fit = log_chances(terms[held_out] @ slopes, converted[held_out]).sum()
    training = Panel(np.flatnonzero(~held_out), np.ones(np.sum(~held_out)))
    ahead = forecast(_counts, journeys, training, validation)
    measures = {
        "log_marginal_density": float(evidence),
        "validation_log_likelihood": float(fit),
        **ahead.measures,
    }

    slopes = logit_mode(terms, converted)[0]
    values = (
        np.zeros(len(bought)) if journeys.conversion_value is None else journeys.conversion_value
    )
    worth = np.array([bought.sum(), values[bought].sum()]) / converted.sum()
    so_far = slopes[0] + pd.Series(slopes[1 + ad_type]).groupby(user).cumsum().to_numpy()
    step = special.expit(so_far) - special.expit(so_far - slopes[1 + ad_type])
    by_type = np.outer(np.bincount(ad_type, step, types), worth)
    lost = []
    for channel in range(len(journeys.vocabulary.channels)):
        live = np.append(True, journeys.vocabulary.channel_of != channel)
        gap = special.expit(terms @ slopes) - special.expit(terms @ (slopes * live))
        lost.append(gap.sum() * worth)
    return tabulate(journeys, measures, ahead.errors, by_type, np.array(lost))


def _counts(journeys: Journeys) -> np.ndarray:
    """Return the terms of its forecast. The funnel sees visits and conversions, so it does too."""
    ads = [journeys.counts(ad_type) for ad_type in journeys.vocabulary.served]
    return np.log1p(np.column_stack([*ads, visits_of(journeys), journeys.converted]))
