"""Journeys cut into steps and packed for the kernel, 16 to a block, on either clock."""

from abc import ABC, abstractmethod
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from attribution_dag.funnel.data.journeys import Journeys, subset
from attribution_dag.funnel.model.design import Design
from attribution_dag.funnel.model.kernel import aligned
from attribution_dag.funnel.model.lanes import WIDTH
from attribution_dag.funnel.model.layout import OUTCOMES, columns_of

SHARD = 4096  # Users in one task of a pass over the whole log.


class Steps(NamedTuple):
    """Packed journeys. `values` is (row, column, lane), and block b starts at row `starts[b]`.

    Journey i of the request has `length[i]` steps in lane `place[i]`, counted across blocks.
    `region` is by lane, and `day` is when each step ends.
    """

    values: np.ndarray
    starts: np.ndarray
    region: np.ndarray
    place: np.ndarray
    length: np.ndarray
    day: np.ndarray

    def cell(self, journey: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and lane of these journeys' steps."""
        return self.starts[self.place[journey] // WIDTH] + step, self.place[journey] % WIDTH

    def last_cell(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and lane of every journey's last step."""
        return self.cell(np.arange(len(self.place)), self.length - 1)

    def totals(self, by_step: np.ndarray) -> np.ndarray:
        """Add up a (row, lane) array over each journey."""
        return np.add.reduceat(by_step, self.starts[:-1], dtype=float).ravel()[self.place]

    def by_lane(self, by_journey: np.ndarray) -> np.ndarray:
        """Put each journey's number in its lane, and zero in the lanes that only pad a block."""
        lanes = np.zeros(len(self.region), np.float32)
        lanes[self.place] = by_journey
        return lanes


class Rows(NamedTuple):
    """Journeys' steps before they are packed, one journey after another."""

    values: np.ndarray
    day: np.ndarray
    length: np.ndarray


class Extents(NamedTuple):
    """The ads and moments of each journey to pack, and whether it stops at its last moment."""

    user: np.ndarray
    first_ad: np.ndarray
    stop_ad: np.ndarray
    first_moment: np.ndarray
    stop_moment: np.ndarray
    ends_early: np.ndarray


class Edit(NamedTuple):
    """How the ads of a counterfactual differ from the real ones. Controls see every ad regardless.

    `scale` multiplies what an ad adds to each feature, and the clicks that a habit expects. Unless
    `rank` (by ad) is empty, only the ads ranked below a journey's `live` count.
    """

    scale: np.ndarray
    rank: np.ndarray = np.zeros(0, np.int32)
    live: np.ndarray = np.zeros(0, int)


class Stepper(ABC):
    """Packs any users' journeys. There is a kind for each clock, which `stepper_for` chooses."""

    def __init__(self, journeys: Journeys, design: Design) -> None:
        self.journeys, self.design = journeys, design
        self.columns = columns_of(design)

    def over(self, part: Journeys) -> Self:
        """Return a stepper for some of the users, which still knows everyone's calendar."""
        stepper = copy(self)
        stepper.journeys = part
        return stepper

    def pack(
        self, users: np.ndarray, last_moment: np.ndarray | None = None, edit: Edit | None = None
    ) -> Steps:
        """Pack these users, whole or each up to a moment. User -1 - r is silent, in region r."""
        return self._in_lanes(users, self.rows(users, last_moment, edit))

    def rows(
        self, users: np.ndarray, last_moment: np.ndarray | None = None, edit: Edit | None = None
    ) -> Rows:
        edit = edit or Edit(np.ones(len(self.design.features)))
        return self._rows(self._extents(users, last_moment), edit, last_moment is None)

    def _in_lanes(self, users: np.ndarray, rows: Rows) -> Steps:
        order = np.argsort(-rows.length, kind="stable")
        place = np.argsort(order)
        starts = np.append(0, np.cumsum(rows.length[order][::WIDTH]))
        region = np.zeros((len(starts) - 1) * WIDTH, np.int32)
        region[place] = np.where(users < 0, -1 - users, self.journeys.region[np.maximum(users, 0)])
        values = aligned(starts[-1] * self.columns.width).reshape(-1, self.columns.width, WIDTH)
        steps = Steps(
            values, starts, region, place, rows.length, np.zeros((starts[-1], WIDTH), np.float32)
        )
        _deal(rows, steps, order)
        return steps

    def counterfactual(
        self, users: np.ndarray, last_moment: np.ndarray, edit: Edit, clicks: np.ndarray | None
    ) -> tuple[Steps, np.ndarray]:
        """Pack histories with other ads, and with the rate of each type of click multiplied.

        Also return what that adds to each history's log-likelihood, beside the kernel's.
        """
        return self.pack(users, last_moment, edit), np.zeros(len(users))

    def pack_everyone(self) -> Steps:
        return self.pack(np.arange(len(self.journeys.users)))

    def _extents(self, users: np.ndarray, last_moment: np.ndarray | None) -> Extents:
        ads, moments = self.journeys.ads, self.journeys.moments
        first = np.maximum(users, 0)
        stop = first + (users >= 0)
        if last_moment is not None:
            stop_moment, ends_early = last_moment + 1, np.ones(len(users), bool)
        else:
            stop_moment = moments.start[stop]
            ends_early = stop_moment > moments.start[first]
            ends_early[ends_early] = moments.converts[stop_moment[ends_early] - 1]
            ends_early &= not self.design.vocabulary.repeat_buyers
        return Extents(
            users, ads.start[first], ads.start[stop], moments.start[first], stop_moment, ends_early
        )

    @abstractmethod
    def _rows(self, extents: Extents, edit: Edit, whole: bool) -> Rows:
        """Return the journeys' steps. They are `whole` unless they are histories up to a moment."""

    @property
    @abstractmethod
    def period(self) -> str:
        """The longest step, in words."""

    @abstractmethod
    def usual_lengths(self) -> np.ndarray:
        """Return about how many steps each user has."""

    @abstractmethod
    def dates(self) -> np.ndarray:
        """Return the days on which to count the users in each stage."""

    @abstractmethod
    def silent_users(self) -> np.ndarray:
        """Return, for each user, how many silent users go with them. See `Panel`."""

    @abstractmethod
    def quiet_step(self) -> np.ndarray:
        """Return the columns of one period without ads, history or outcomes."""

    @abstractmethod
    def future(self, steps: Steps) -> Steps:
        """Return the steps that follow everyone's journeys, with no ads and no outcomes."""

    @abstractmethod
    def with_extra_ad(self, future: Steps, ad_type: int) -> Steps:
        """Return future steps with one more ad at their start. Every journey has as many steps."""


@njit(cache=True, nogil=True)
def _deal(rows: Rows, steps: Steps, order: np.ndarray) -> None:
    """Copy each journey's rows into its lane."""
    first = np.cumsum(rows.length) - rows.length
    for place, journey in enumerate(order):
        for t in range(rows.length[journey]):
            row, lane = steps.starts[place // WIDTH] + t, place % WIDTH
            steps.day[row, lane] = rows.day[first[journey] + t]
            for column in range(rows.values.shape[1]):
                steps.values[row, column, lane] = rows.values[first[journey] + t, column]


def last_steps(steps: Steps, count: int) -> Steps:
    """Return a copy of every journey's last few steps, without their outcomes."""
    everyone, blocks = np.arange(len(steps.place)), len(steps.starts) - 1
    values = np.zeros((blocks, count, *steps.values.shape[1:]), np.float32)
    for step in range(count):
        row, lane = steps.cell(everyone, np.maximum(steps.length - count + step, 0))
        values[steps.place // WIDTH, step, :, lane] = steps.values[row, :, lane]
    values[:, :, OUTCOMES] = 0
    return steps._replace(
        values=values.reshape(-1, *values.shape[2:]), starts=np.arange(blocks + 1) * count
    )


def user_shards(stepper: Stepper) -> list[Stepper]:
    """Split all the users among tasks, the same way whoever runs them."""
    users = np.arange(len(stepper.journeys.users))
    return [stepper.over(subset(stepper.journeys, users[i : i + SHARD])[0]) for i in users[::SHARD]]
