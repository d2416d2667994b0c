"""Compare two fitted funnels on the users that neither was fitted to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attribution_dag.errors import Unsupported
from attribution_dag.funnel.data.arranging import arrange
from attribution_dag.funnel.data.evidence import examined
from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.data.split import split_users
from attribution_dag.funnel.data.vocabulary import Vocabulary
from attribution_dag.funnel.fit.subsample import MOST_STEPS, draw_panel
from attribution_dag.funnel.model.density import Density
from attribution_dag.funnel.model.design import Design
from attribution_dag.funnel.model.fitted import FittedModel
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.funnel.serving.background import fit_background
from attribution_dag.inputs.dataset import Dataset
from attribution_dag.parallel import one_blas_thread
from attribution_dag.settings import Settings


class Lead(NamedTuple):
    """A challenger's mean gain in log-likelihood for each user, and its standard error."""

    gain: float
    error: float


@one_blas_thread
def held_out_lead(
    challenger: FittedModel,
    champion: FittedModel,
    dataset: Dataset,
    settings: Settings,
    champions_settings: Settings,
) -> Lead:
    """Both models were fitted to the training users of their own settings.

    The challenger was fitted to this dataset, and lends the champion what it knows of these days.
    """
    if _outcomes(challenger.design.vocabulary) != _outcomes(champion.design.vocabulary):
        raise Unsupported(
            "The two models explain different outcomes, so their likelihoods do not compare."
        )
    today = challenger.design
    if (today.clock.background is None) != (champion.design.clock.background is None):
        raise Unsupported(
            "Only one of the two models knows when users were there and online, so their "
            "likelihoods do not compare."
        )
    scores, panel = [], None
    for fitted in (challenger, champion):
        words = replace(fitted.design.vocabulary, timing=today.vocabulary.timing)
        audience = None if words.customers_only else settings.audience
        journeys = examined(arrange(dataset.events, words.event_clock, audience, words))
        stepper = stepper_for(journeys, _with_background(fitted.design, today, journeys))
        splits = (split_users(journeys, each).held_out for each in (settings, champions_settings))
        own = draw_panel(stepper, np.logical_and(*splits), 5 * MOST_STEPS, settings.seed)
        panel = panel or own
        both = own._replace(users=panel.users, weight=panel.weight)
        density = Density(Model(fitted.design), stepper, both)
        scores.append(density.by_user(fitted.vector()))
    assert panel is not None
    gap, users = scores[0] - scores[1], panel.weight.sum()
    return Lead(float(gap.sum() / users), float(gap.std() * np.sqrt(len(gap)) / users))


def _with_background(design: Design, today: Design, journeys: Journeys) -> Design:
    """Return the design with the background of today's log, in its own streams."""
    background = today.clock.background
    if background and design.vocabulary.stream_names != today.vocabulary.stream_names:
        background = fit_background(journeys)
    return replace(design, clock=replace(design.clock, background=background))


def _outcomes(words: Vocabulary) -> tuple:
    """Return what a model's likelihood is the probability of."""
    clicks = {(ad.name, ad.clicks.impressions is None) for ad in words.ad_types if ad.clicks}
    ticks = words.event_clock and {ad.name for ad in words.ad_types}
    return words.event_clock, words.repeat_buyers, words.customers_only, clicks, ticks
