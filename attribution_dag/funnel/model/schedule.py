"""Where each journey's steps begin and end on the calendar.

A stretch ends at a moment, shortly after one, or at a period's end. It is cut into several steps
where the chance that its user is there changes, and has none while they are surely absent.

A step is taken to be even throughout. One that ends at a moment in a burst of browsing is far from
that: most of its chances come in its last minutes, and a move of stage would seem to escape them.
So that burst is a step of its own. Earlier bursts may lie anywhere in a step, and need no cut.
A day of flighted ads or of peak demand is a step of its own too. It lies at the same place in
everyone's step, so the error of taking that step to be even would not cancel between users.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from attribution_dag.funnel.data.journeys import Moments
from attribution_dag.funnel.model.steps import Extents
from attribution_dag.funnel.serving.activity import Activity

BANDS = 5  # Within a step, presence stays in one of this many bands.
ABSENT_BELOW = 0.003
BURST = 8.0  # In a burst, outcomes are more than this many times as likely as usual.


class Calendar(NamedTuple):
    """The periods' ends, and the length of the short stretch after a moment."""

    boundaries: np.ndarray
    follow_up: float
    cuts: np.ndarray
    """Whether each midnight, from the log's first, ends a step."""


class Schedule(NamedTuple):
    """Journey i has the steps from `start[i]` up to `start[i + 1]`."""

    start: np.ndarray
    begin: np.ndarray
    end: np.ndarray
    planned_end: np.ndarray
    """Where the step's stretch would end if no moment came."""
    presence: np.ndarray
    """The highest chance, within the step, that the user is there."""
    to_come: np.ndarray
    leaving: np.ndarray
    """The chances of arriving after this step, and of leaving at its end."""
    period: np.ndarray
    moment: np.ndarray
    """The moment that the step is, or -1."""
    first_piece: np.ndarray
    """The piece of the user's activity in which the step begins."""
    opens: np.ndarray
    """Whether it is the first step of its stretch."""


def schedule_of(
    extents: Extents, moments: Moments, users: Activity, calendar: Calendar
) -> Schedule:
    """`extents.user` finds each journey in `users`."""
    acts = extents.stop_moment - extents.first_moment
    # Presence rises through the bands once, and falls through them once.
    room = np.sum(len(calendar.boundaries) + calendar.cuts.sum() + 2 * (BANDS + 2) + 4 * acts)
    kinds = [float] * 6 + [np.int32] * 3 + [bool]
    empty = Schedule(np.zeros(len(acts) + 1, int), *(np.zeros(room, kind) for kind in kinds))
    _schedule(empty, extents, moments, users, calendar)
    steps = Schedule(empty.start, *(column[: empty.start[-1]] for column in empty[1:]))
    _come_and_go(steps)
    return steps


@njit(cache=True, nogil=True, inline="always")
def _band(presence: float) -> int:
    return -1 if presence < ABSENT_BELOW else int(presence * BANDS + 0.25)


@njit(cache=True, nogil=True, inline="always")
def _is_cut(calendar: Calendar, time: float) -> bool:
    return time == int(time) and time < len(calendar.cuts) and calendar.cuts[int(time)]


@njit(cache=True, nogil=True, inline="always")
def _last_burst(users: Activity, piece: int, until: float) -> int:
    """Return the first piece of the burst that is going on at `until`, or else -1."""
    first = piece if users.busy[piece] > BURST else -1
    while users.end[piece] < until:
        piece += 1
        first = -1 if users.busy[piece] <= BURST else piece if first < 0 else first
    return first


@njit(cache=True, nogil=True, error_model="numpy")
def _schedule(
    steps: Schedule, extents: Extents, moments: Moments, users: Activity, calendar: Calendar
) -> None:
    row, boundaries = 0, calendar.boundaries
    for journey, user in enumerate(extents.user):
        moment, moment_stop = extents.first_moment[journey], extents.stop_moment[journey]
        piece, now, period, follow_up_ends, opens = users.start[user], 0.0, 0, np.inf, True
        while True:
            planned = min(boundaries[period], follow_up_ends)
            interrupted = moment < moment_stop and moments.time[moment] <= planned
            until = moments.time[moment] if interrupted else planned
            while users.end[piece] <= now:
                piece += 1
            first, most, cut = piece, users.presence[piece], False
            burst = _last_burst(users, piece, until) if interrupted else -1
            while not cut and users.end[piece] < until:
                piece += 1
                cut = now < users.days and _band(users.presence[piece]) != _band(most)
                cut |= piece == burst or _is_cut(calendar, users.end[piece - 1])
                until = users.end[piece - 1] if cut else until
                most = most if cut else max(most, users.presence[piece])
            if interrupted and not cut:
                most = 1.0  # A moment needs its user to have arrived before it.
            if most >= ABSENT_BELOW or (planned >= users.days and not cut):
                steps.begin[row], steps.end[row], steps.planned_end[row] = now, until, planned
                steps.presence[row], steps.period[row] = max(most, 1e-9), period
                steps.moment[row], steps.first_piece[row], steps.opens[row] = -1, first, opens
                row, opens = row + 1, False
            now, opens = until, opens or not cut
            if cut:
                continue
            if interrupted:
                steps.begin[row] = steps.end[row] = steps.planned_end[row] = now
                steps.presence[row], steps.period[row] = 1, period
                steps.moment[row], steps.first_piece[row] = moment, piece
                row, moment, follow_up_ends = row + 1, moment + 1, now + calendar.follow_up
                if moment == moment_stop and extents.ends_early[journey]:
                    break
            elif follow_up_ends < boundaries[period]:
                follow_up_ends = np.inf
            elif period < len(boundaries) - 1:
                period, follow_up_ends = period + 1, np.inf
            else:
                break
        steps.start[journey + 1] = row


@njit(cache=True, nogil=True, error_model="numpy")
def _come_and_go(steps: Schedule) -> None:
    """Turn the rise and fall of each journey's presence into chances of arriving and leaving."""
    for journey in range(len(steps.start) - 1):
        first, stop = steps.start[journey], steps.start[journey + 1]
        highest, top = 0.0, steps.presence[first:stop].max()
        for step in range(first, stop):
            highest = max(highest, steps.presence[step])
            steps.to_come[step] = 1 - highest / top
            if step + 1 < stop and highest == top:
                steps.leaving[step] = max(1 - steps.presence[step + 1] / steps.presence[step], 0)
