"""Steps on the calendar, where a step is a stretch of time or the moment that ends one.

Stretches end at moments, shortly after them and at period boundaries, never at ads, so a user's ads
cannot change their clock. What is known when a stretch begins holds through its moment: nothing
later can explain anything earlier. Only an impression's recency changes inside a stretch, which
averages it, while a moment reads it at its instant.
"""

from collections.abc import Iterator
from copy import copy

import numpy as np

from attribution_dag import ragged
from attribution_dag.funnel.data.journeys import Journeys, subset
from attribution_dag.funnel.model.controls import Controls
from attribution_dag.funnel.model.design import Design
from attribution_dag.funnel.model.layout import (
    CHANCE,
    CONVERTED,
    DURATION,
    EXPOSURE,
    FEATURES,
    LEAVING,
    MAY_LEAVE,
    SOURCE,
)
from attribution_dag.funnel.model.recipe import recipe_for
from attribution_dag.funnel.model.schedule import Calendar, schedule_of
from attribution_dag.funnel.model.steps import Edit, Extents, Rows, Stepper, Steps, last_steps
from attribution_dag.funnel.model.stocks import fill
from attribution_dag.funnel.serving.activity import (
    Activity,
    activity_of,
    always_there,
    silent_activity,
)

HORIZON_DAYS = 28.0
FEEDBACK_VISITS = 12
KEPT_IN_BURSTS = 0.5
USER_DAYS_AT_ONCE = 400_000


class CalendarStepper(Stepper):
    """`period` replaces the clock's. Without `follow_traffic`, all periods are equally busy."""

    def __init__(
        self, journeys: Journeys, design: Design, period: float = 0, follow_traffic: bool = True
    ) -> None:
        super().__init__(journeys, design)
        clock = design.clock
        period = period or clock.period
        periods = max(int(np.ceil(journeys.days / period - 1e-6)), 1)
        boundaries = np.append(np.arange(1, periods) * period, journeys.days)
        self.background = clock.background and clock.background.over(journeys)
        special = self.background.special_days if self.background else np.zeros(1, bool)
        cuts = special | np.append(False, special[:-1])
        self.calendar = Calendar(boundaries, 2 * clock.recency_half_life / np.log(2), cuts)
        self.controls = Controls(
            design, self.background, boundaries, journeys.moments.time if follow_traffic else None
        )
        self._known: tuple[Journeys, Activity] | None = None
        self.recipe = recipe_for(design)

    @property
    def period(self) -> str:
        return f"{self.design.clock.period:.2g} days"

    def usual_lengths(self) -> np.ndarray:
        # Cuts are left out, so that they never make the sampler see fewer users.
        return len(self.calendar.boundaries) + 2 * np.diff(self.journeys.moments.start)

    def dates(self) -> np.ndarray:
        return np.linspace(0, self.journeys.days, len(self.calendar.boundaries) + 1)

    def silent_users(self) -> np.ndarray:
        users, audience = len(self.journeys.users), self.journeys.audience
        if audience is not None:
            return np.full(users, audience / users - 1)
        assert self.journeys.evidence.self_selected is not None
        return self.journeys.evidence.self_selected

    def quiet_step(self) -> np.ndarray:
        step = np.zeros(self.columns.width)
        step[[DURATION, EXPOSURE, *self.controls.by_the_day]] = self.design.clock.period
        return step

    def future(self, steps: Steps) -> Steps:
        count = int(np.ceil(HORIZON_DAYS / max(self.design.clock.period, HORIZON_DAYS / 4)))
        boundaries, longer = self.calendar.boundaries, copy(self)
        added = boundaries[-1] + np.linspace(0, HORIZON_DAYS, count + 1)[1:]
        longer.calendar = self.calendar._replace(boundaries=np.append(boundaries, added))
        future = last_steps(longer.pack_everyone(), count + 1)
        # Of the log's last step, only the chance of having left by its end remains.
        future.values[:: count + 1, np.arange(self.columns.width) != LEAVING] = 0
        return future

    def with_extra_ad(self, future: Steps, ad_type: int) -> Steps:
        values, clock = future.values.copy(), self.design.clock
        ahead = values.reshape(len(future.starts) - 1, -1, *values.shape[1:])
        end = np.cumsum(ahead[:, :, DURATION], 1)
        start = end - ahead[:, :, DURATION]
        life = clock.recency_half_life / np.log(2)
        area = life * (np.exp(-start / life) - np.exp(-end / life))
        recency = area / np.maximum(end - start, 1e-9)
        stock = 0.5 ** ((start + end) / 2 / clock.half_life)
        for place, feature in enumerate(self.design.features):
            if feature.causal and feature.ad_type == ad_type:
                for column in {FEATURES + place, self.columns.outcome[place]}:
                    now = ahead[:, :, column]
                    now[:] = (
                        np.maximum(now, recency) if feature.recency else np.log(np.exp(now) + stock)
                    )
        for click, column in zip(
            self.design.vocabulary.clicks.values(), self.columns.clicks, strict=True
        ):
            if click.impressions == ad_type:
                ahead[:, :, column] += (start == 0) & (end > 0)  # The impression can be clicked.
        return future._replace(values=values)

    def counterfactual(
        self, users: np.ndarray, last_moment: np.ndarray, edit: Edit, clicks: np.ndarray | None
    ) -> tuple[Steps, np.ndarray]:
        rows = self.rows(users, last_moment, edit)
        values, more = rows.values, np.zeros(len(users))
        used = (FEEDBACK_VISITS * values[:, CONVERTED] + values[:, CHANCE]).astype(int)
        late = ragged.so_far(used, rows.length) - used >= FEEDBACK_VISITS
        earlier = np.ones(len(values), bool)
        earlier[np.cumsum(rows.length) - 1] = False
        late &= earlier
        if late.any() or self._kept_in_bursts:
            real = self.rows(users, last_moment).values
            brief = np.ix_(earlier, self.columns.outcome[self.recipe.sudden])
            values[brief] += self._kept_in_bursts * (real[brief] - values[brief])
            cells = np.ix_(late, self.columns.outcome)
            values[cells] = real[cells]
        if clicks is not None and (clicks != 1).any():
            multiples = np.ones(1 + len(self.columns.clicks))
            multiples[1 : 1 + len(clicks)] = np.maximum(clicks, 1e-9)
            values[np.ix_(~late, self.columns.clicks)] *= multiples[1:]
            by_step = np.log(multiples)[values[:, SOURCE].astype(int)] * ~late
            more = np.add.reduceat(by_step, ragged.starts(rows.length))
        return self._in_lanes(users, rows), more

    @property
    def _kept_in_bursts(self) -> float:
        """The share of impressions' brief effects on earlier outcomes that a counterfactual keeps.

        A burst's length is unknown, so one passes without a visit more often than the model says.
        A ratio's error from that grows with the square of the effect removed, and the error of
        leaving some in place only with that part.
        """
        burst = self.background.burst_days if self.background else 0.0
        return KEPT_IN_BURSTS * burst / (burst + self.design.clock.recency_half_life / np.log(2))

    def _rows(self, extents: Extents, edit: Edit, whole: bool) -> Rows:
        ads, moments, parts = self.journeys.ads, self.journeys.moments, []
        may_leave = whole and self.design.vocabulary.repeat_buyers
        for some, activity, users in self._activities(extents.user):
            own = Extents(users, *(column[some] for column in extents[1:]))
            schedule = schedule_of(own, moments, activity, self.calendar)
            values = self.controls.rows(schedule, activity, moments)
            edited = edit._replace(live=edit.live[some]) if len(edit.rank) else edit
            fill(values, schedule, own, edited, ads, moments, activity, self.recipe, may_leave)
            if self.design.vocabulary.customers_only:
                _after_first_conversion(values, np.diff(schedule.start))
            parts.append(Rows(values, schedule.end, np.diff(schedule.start)))
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def _activities(self, users: np.ndarray) -> Iterator[tuple[np.ndarray, Activity, np.ndarray]]:
        """Yield some of the requested journeys, their users' activity, and their rows in it."""
        journeys, background = self.journeys, self.background
        everyone, horizon = np.arange(len(users)), self.calendar.boundaries[-1] - journeys.days
        at_once = int(USER_DAYS_AT_ONCE / (journeys.days + 1)) + 1
        if background is None:
            yield everyone, always_there(), everyone * 0
        elif (users < 0).all():
            yield everyone, silent_activity(journeys, background), everyone * 0
        elif len(journeys.users) <= at_once and not horizon:
            # Counterfactuals pack the same few users again and again.
            if self._known is None or self._known[0] is not journeys:
                self._known = journeys, activity_of(journeys, background, 0)
            yield everyone, self._known[1], users
        else:
            for some in np.array_split(everyone, 1 + len(users) // at_once):
                own, rows = np.unique(users[some], return_inverse=True)
                yield some, activity_of(subset(journeys, own)[0], background, horizon), rows


def _after_first_conversion(values: np.ndarray, lengths: np.ndarray) -> None:
    """Empty each buyer's steps up to their first conversion, at which they may still leave."""
    converts = values[:, CONVERTED].astype(int)
    so_far = ragged.so_far(converts, lengths)
    buyer = np.repeat(so_far[np.cumsum(lengths) - 1] > 0, lengths)
    values[np.ix_(buyer & (so_far == converts), np.arange(values.shape[1]) != MAY_LEAVE)] = 0
