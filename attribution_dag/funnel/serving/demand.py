"""The calendar of demand: how much each day stands out, for everyone who was there."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

from attribution_dag.funnel.data.journeys import NO_CLICK, Journeys, subset
from attribution_dag.funnel.data.split import SERVING, lottery
from attribution_dag.funnel.serving.model import Serving, online_for_moments, presence_in

WEEK = 7
MOST_PIECES, PIECES_AT_ONCE = 20_000_000, 500_000
NOISE = 2.5  # A day stands out only by what exceeds this many standard errors.


@dataclass(frozen=True)
class Demand:
    """Each array is by day, and its last value holds for later days."""

    peaks: np.ndarray
    """The rate of unpaid moments, against the trend."""
    trend: np.ndarray
    """The logarithm of their rate over the weeks around the day, against the whole log's."""
    buying: np.ndarray
    """The log odds that a visit converts, against their own trend."""
    presence: float
    """The days for which the average user is there."""


def fit_demand(journeys: Journeys, serving: Serving) -> Demand:
    days, moments = int(journeys.days) + 1, journeys.moments
    chosen = lottery(journeys.users, 0, SERVING) < MOST_PIECES / (len(journeys.users) * days)
    users, exposure = np.flatnonzero(chosen), np.zeros(days)
    present = 0.0
    for some in np.array_split(users, 1 + len(users) * days // PIECES_AT_ONCE):
        pieces, presence = presence_in(subset(journeys, some)[0], serving)
        there = presence * online_for_moments(pieces, serving) * (pieces.end - pieces.begin)
        present += presence @ (pieces.end - pieces.begin)
        exposure += np.bincount(pieces.begin.astype(int), there, days)
    day, visited = moments.time.astype(int), moments.visits > 0
    unpaid = np.bincount(day, chosen[moments.user] & (moments.source == NO_CLICK), days)
    peaks, trend = _peaks(unpaid, exposure)
    visits, sales = (np.bincount(day, visited & each, days) for each in (True, moments.converts))
    buying = _peaks(sales, visits - sales)[0]
    return Demand(
        np.append(peaks, 1),
        np.append(np.log(trend), 0),
        np.append(np.log(buying), 0),
        float(present / len(users)),
    )


def _peaks(counts: np.ndarray, exposure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split a daily rate, relative to its mean, into what stands out and a trend."""
    expected = exposure * (counts.sum() + 1e-9) / (exposure.sum() + 1e-9)
    weekday, peaks = np.arange(len(counts)) % WEEK, np.ones(len(counts))
    for _ in range(3):
        # A median passes over a single odd day, which then stands out in full.
        rate = ndimage.median_filter((counts + 3) / (expected * peaks + 3), 5, mode="mirror")
        edges = "nearest" if len(rate) < 3 * WEEK else "interp"
        trend = np.exp(signal.savgol_filter(np.log(rate), 3 * WEEK, 2, mode=edges))
        seen, usual = (np.bincount(weekday, each, WEEK) for each in (counts, expected * trend))
        by_weekday = _ratios(seen, usual)
        peaks = by_weekday[weekday] * _ratios(counts, expected * trend * by_weekday[weekday])
    return peaks, trend


def _ratios(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return counts over those expected, or 1 where chance explains the gap."""
    gap = np.log((counts + 0.5) / (expected + 0.5))
    surprise = 2 * (np.sqrt(counts + 0.5) - np.sqrt(expected + 0.5))
    return np.exp(gap * np.maximum(1 - NOISE**2 / np.maximum(surprise**2, 1e-9), 0))
