"""The log as it stood halfway, and who converted afterwards. Every model forecasts from this."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attribution_dag.funnel.data.journeys import INSTANT, Ads, Journeys, Moments, subset


class Halfway(NamedTuple):
    """Some users' first half. The arrays are by user.

    `asked` marks those to forecast: they had left a row, and could still convert.
    """

    journeys: Journeys
    asked: np.ndarray
    converts_later: np.ndarray


def halfway(journeys: Journeys, users: np.ndarray) -> Halfway:
    """Drop these users' later ads too, since ads stop at a conversion and follow visits."""
    part, words, middle = subset(journeys, users)[0], journeys.vocabulary, journeys.days / 2
    ads, moments = part.ads, part.moments
    if words.event_clock:  # An ad's time is the number of the moment that it begins.
        early = moments.day <= middle
        shown = ads.time < np.bincount(moments.user, early, len(users))[ads.user]
    else:
        early, shown = moments.time <= middle, ads.time <= middle + INSTANT
    earlier = replace(
        part,
        ads=_kept(ads, shown),
        moments=_kept(moments, early),
        conversion_moment=part.conversion_moment[:0],
        conversion_value=None,
        days=middle,
    )
    bought = earlier.converted
    asked = (np.diff(earlier.ads.start) > 0) | (visits_of(earlier) > 0) | bought
    if words.customers_only:  # The others are in the log only because they convert later.
        asked &= bought
    elif not words.repeat_buyers:
        asked &= ~bought
    later = np.bincount(moments.user, moments.converts & ~early, len(users)) > 0
    return Halfway(earlier, asked, later)


def visits_of(journeys: Journeys) -> np.ndarray:
    """Return each user's number of visits."""
    return np.bincount(journeys.moments.user, journeys.moments.visits, len(journeys.users))


def _kept[Rows: (Ads, Moments)](rows: Rows, keep: np.ndarray) -> Rows:
    start = np.append(0, np.cumsum(keep))[rows.start]
    return type(rows)(start, *(column[keep] for column in rows[1:]))
