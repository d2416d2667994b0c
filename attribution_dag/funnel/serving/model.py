"""The rate at which each stream's impressions come to a user:

    presence * online * own rate * hour * (flight on that day + retargeting)

and what it says of a user's time, given all their rows.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import ndimage, signal

from attribution_dag import ragged
from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.serving.lifetimes import Lifetimes, Spans, weigh
from attribution_dag.funnel.serving.pieces import NOTHING, Pieces, cut

HOURS = 24
PEAK = 1.15


@dataclass(frozen=True)
class Serving:
    """What was learnt of each of a vocabulary's streams."""

    flights: np.ndarray
    """(day, stream): the usual user's impressions on each day. The last row is a usual day."""
    hours: np.ndarray
    """(hour, stream): the share of a day's impressions that come before each hour."""
    retargeting: np.ndarray
    """(half-life, stream): further impressions a day just after a moment."""
    online: np.ndarray
    """See online.py."""
    rate_shares: np.ndarray
    """(stream, node): see rates.py."""
    mix: np.ndarray
    """Each stream's share of all rows, with the moments last."""
    lifetimes: Lifetimes
    unprompted: np.ndarray
    """The share of each stream's impressions that are not retargeting."""

    @property
    def streams(self) -> int:
        return self.flights.shape[1]

    def recency_peaks(self, half_life: float) -> np.ndarray:
        """Return the average user's recency as (hour, stream), less that of an even week."""
        left, days = 0.5 ** (1 / HOURS / half_life), len(self.flights)
        hourly = (self.flights[:, None] * np.diff(self.hours, axis=0)).reshape(days * HOURS, -1)
        even = ndimage.uniform_filter1d(hourly, 7 * HOURS, axis=0)
        real, usual = -np.expm1(-signal.lfilter([1], [1, -left], [hourly, even], axis=1))
        # Smaller peaks are chance, or the serving model's own errors.
        return real - np.clip(real, usual / PEAK, usual * PEAK)


@njit(cache=True, nogil=True, error_model="numpy")
def _expected(
    pieces: Pieces,
    flights: np.ndarray,
    hours: np.ndarray,
    retargeting: np.ndarray,
    online: np.ndarray,
    days: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each piece's and stream's share of a day, and its rates by flight and retargeting."""
    shape = len(pieces.begin), flights.shape[1]
    share, rates = np.zeros(shape, np.float32), np.zeros((2, *shape), np.float32)
    for piece, begin in enumerate(pieces.begin):
        day = int(begin)
        early, late = (begin - day) * HOURS, (pieces.end[piece] - day) * HOURS
        low, high = int(early), min(int(late), HOURS - 1)
        for stream in range(shape[1]):
            rates[0, piece, stream] = flights[min(day, len(flights) - 1), stream]
            for i in range(len(retargeting)):
                rates[1, piece, stream] += pieces.recent[piece, i] * retargeting[i, stream]
            if begin < days:
                share[piece, stream] = online[pieces.follows[piece], stream, pieces.lag[piece]] * (
                    hours[high, stream]
                    + (late - high) * (hours[high + 1, stream] - hours[high, stream])
                    - hours[low, stream]
                    - (early - low) * (hours[low + 1, stream] - hours[low, stream])
                )
    return share, rates


def expected(pieces: Pieces, serving: Serving, days: float) -> tuple[np.ndarray, np.ndarray]:
    tables = serving.flights, serving.hours, serving.retargeting, serving.online
    return _expected(pieces, *tables, days)


def counts_of(pieces: Pieces, streams: int) -> np.ndarray:
    """Return each user's rows by stream, with the moments last."""
    rows = np.flatnonzero(pieces.ends_with != NOTHING)
    user, users = np.searchsorted(pieces.start, rows, "right") - 1, len(pieces.start) - 1
    cells = user * (streams + 1) + pieces.ends_with[rows]
    return np.bincount(cells, minlength=users * (streams + 1)).reshape(users, -1)


def counts_before(pieces: Pieces, streams: int) -> np.ndarray:
    """Return, as (piece, stream), the impressions that its user has had when each piece begins."""
    counts = np.empty((len(pieces.begin), streams), np.float32)
    for stream in range(streams):
        own = pieces.ends_with == stream
        counts[:, stream] = ragged.so_far(own, np.diff(pieces.start)) - own
    return counts


def spans_of(journeys: Journeys, pieces: Pieces, streams: int, to_first_moment: bool) -> Spans:
    """A user without rows counts as seen at the end of their first piece."""
    rows, stop = np.flatnonzero(pieces.ends_with != NOTHING), pieces.start[1:].copy()
    if to_first_moment:
        moments = np.append(np.flatnonzero(pieces.ends_with == streams), stop[-1])
        stop = np.minimum(stop, moments[np.searchsorted(moments, pieces.start[:-1])] + 1)
    low, high = np.searchsorted(rows, pieces.start[:-1]), np.searchsorted(rows, stop)
    rows = np.append(rows, 0)
    first, last = (np.where(high > low, rows[at], pieces.start[:-1]) for at in (low, high - 1))
    converts = np.append(journeys.moments.converts, False)[journeys.moments.start[1:] - 1]
    return Spans(first, last, stop, high - low, converts & (pieces.ends_with[last] == streams))


def in_own_mix(pieces: Pieces, rows: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Add up (piece, stream) expected rows, each user's in their own mix of those streams."""
    counts = counts_of(pieces, len(usual))[:, : rows.shape[1]]
    mix = usual[: rows.shape[1]] / usual[: rows.shape[1]].sum()
    own = (counts + 2 * mix) / (counts.sum(1, keepdims=True) + 2) / mix
    return np.einsum("ps,ps->p", rows, np.repeat(own.astype(np.float32), np.diff(pieces.start), 0))


def online_for_moments(pieces: Pieces, serving: Serving) -> np.ndarray:
    return serving.online[pieces.follows, -1, pieces.lag] * ~pieces.in_session


def by_user(pieces: Pieces, amounts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(amounts, pieces.start[:-1], dtype=float)


def presence_of(
    journeys: Journeys, pieces: Pieces, serving: Serving, ads: np.ndarray, leave: float
) -> tuple[np.ndarray, float]:
    """Return the chance that its user is there in each piece, and how many left on converting.

    Moments show that a user was there, but a lack of them is left for the funnel to weigh.
    """
    presence, lives = np.ones(len(pieces.begin), np.float32), serving.lifetimes
    if lives.everyone_stays and not (leave and journeys.vocabulary.repeat_buyers):
        return presence, 0.0
    spans = spans_of(journeys, pieces, serving.streams, to_first_moment=False)
    spans = spans._replace(rows=counts_of(pieces, serving.streams)[:, :-1].sum(1))
    rows = in_own_mix(pieces, ads, serving.mix)
    left = weigh(pieces, rows, spans, journeys.days, lives.shares, leave, presence)[1]
    return presence, float(left.sum())


def presence_in(journeys: Journeys, serving: Serving) -> tuple[Pieces, np.ndarray]:
    """Cut some journeys into pieces, and return the chance that its user is there in each."""
    pieces = cut(journeys)
    share, rates = expected(pieces, serving, journeys.days)
    leave = serving.lifetimes.leave_on_converting
    return pieces, presence_of(journeys, pieces, serving, share * rates.sum(0), leave)[0]
