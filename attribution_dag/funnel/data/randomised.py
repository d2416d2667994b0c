"""The strength of the randomised evidence on each channel."""

import numpy as np

from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.strength import USUAL_BIAS, strength_of


def holdout_strength(journeys: Journeys) -> np.ndarray:
    """Judge each holdout by a comparison of its users' conversions with those of the served."""
    words, bought = journeys.vocabulary, journeys.conversion_moment
    buyers = journeys.moments.user[bought[bought >= 0]]
    conversions = np.bincount(buyers, minlength=len(journeys.users))
    strength = np.zeros(len(words.channels))
    for row in np.flatnonzero(words.marks("withheld")).tolist():
        withheld = journeys.counts(row)
        chances = withheld + journeys.counts(words.main_type(words.ad_types[row].channel))
        own = conversions[chances > 0]
        # A user who lost one auction in ten is a tenth of a held-out user.
        held = np.sum(withheld / np.maximum(chances, 1))
        one_user = own.mean() ** 2 / max(own.var(), own.mean() ** 2, 1e-12)
        strength[words.channel_of[row]] = USUAL_BIAS**2 * one_user * held * (1 - held / len(own))
    return strength


def lift_test_strength(journeys: Journeys, errors: dict[int, float]) -> np.ndarray:
    """`errors` are the standard errors of lift tests, by channel and for the whole log."""
    reached, strength = reached_conversions(journeys), np.zeros(len(journeys.vocabulary.channels))
    for c, error in errors.items():
        strength[c] = strength_of(error, reached[c])
    return strength


def reached_conversions(journeys: Journeys) -> np.ndarray:
    """Count, for each channel, the conversions of the users whom it reached."""
    words, ads, bought = journeys.vocabulary, journeys.ads, journeys.conversion_moment
    reached = np.zeros((len(words.channels), len(journeys.users)), bool)
    reached[words.channel_of[ads.type[journeys.served]], ads.user[journeys.served]] = True
    return reached[:, journeys.moments.user[bought[bought >= 0]]].sum(1)
