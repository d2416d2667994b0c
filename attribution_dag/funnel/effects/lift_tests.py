"""Lift tests, as observations of a channel's effect on some dates and a share of the users."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from attribution_dag.errors import InputError
from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.effects.touches import last_ads
from attribution_dag.funnel.fit.posterior import Posterior
from attribution_dag.funnel.model.counterfactual import Change, gains
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steps import Stepper
from attribution_dag.inputs.cells.times import DAY, EARLIEST, LATEST, to_utc
from attribution_dag.inputs.dataset import Dataset
from attribution_dag.parallel import Mapper
from attribution_dag.settings import LiftTest, Settings

FADING_DAYS = 7  # A conversion this long after a channel's last ad holds half as much of its bias.


class Scope(NamedTuple):
    """A lift test, with the part of its channel's effect that its dates and users hold."""

    test: LiftTest
    channel: int
    exposure: np.ndarray
    """Each conversion's share of the channel's error, or zero outside the test's dates."""
    expected: np.ndarray
    """What the model would have the test find, as (click bound, posterior draw)."""
    chance: float
    """The variance of the channel's whole effect that comes from who happened to convert."""

    @property
    def seen(self) -> float:
        """The share of the channel's error that the test sees."""
        return self.test.share * self.exposure.sum()

    @property
    def error(self) -> float:
        """The test's standard error, within a range in which its square is a number."""
        return float(np.clip(self.test.standard_error, 1e-6, 1e12))


class Observation(NamedTuple):
    """One channel's tests, pooled by precision and scaled up to the whole log.

    `expected` is what the model would have them find, as (click bound, posterior draw).
    """

    lift: float
    error: float
    expected: np.ndarray


def check_dates(dataset: Dataset, settings: Settings) -> None:
    """Refuse a lift test whose days the log does not cover."""
    assert dataset.events is not None
    times = dataset.events["timestamp"].to_numpy()
    for test in settings.funnel.lift_tests:
        for day in filter(None, (test.start, test.end)):
            if settings.preset == "paper":
                raise InputError(
                    f"The lift test of {test.channel!r} has dates, and the paper's clock has none. "
                    "Leave out the dates or the paper preset."
                )
            if _midnight(day, settings) > times.max() or _midnight(day, settings, 1) <= times.min():
                first, last = np.datetime_as_string([times.min(), times.max()], "m")
                raise InputError(
                    f"The lift test of {test.channel!r} has the date {day}, outside the log, which "
                    f"runs from {first} to {last} UTC. Correct the date, or supply those days too."
                )


def scopes(
    stepper: Stepper, model: Model, posterior: Posterior, settings: Settings, mapper: Mapper
) -> list[Scope]:
    """Return what each lift test covers, in one order, so that not even rounding depends on it."""
    journeys, lost = stepper.journeys, posterior.switched_off

    def expected(c: int, counted: np.ndarray) -> np.ndarray:
        if counted.all() or not counted.any():
            return lost.by_channel[:, c] * counted.all()
        bought = journeys.conversion_moment.copy()
        bought[bought >= 0] = np.where(counted, bought[bought >= 0], -1)
        part = stepper.over(replace(journeys, conversion_moment=bought))
        changes = [Change((c,), 0, bound) for bound in (False, True)]
        draws = posterior.draws.reshape(-1, model.size)
        return -gains(part, model, draws, changes, mapper).draws[..., 0]

    found = []
    for test in settings.funnel.lift_tests:
        c, counted = (
            journeys.vocabulary.tested_channel(test.channel),
            _counted(journeys, test, settings),
        )
        exposure, chance = counted * _exposure(journeys, c), lost.variance[:, c, 0].mean()
        found.append(Scope(test, c, exposure, test.share * expected(c, counted), chance))
    return sorted(found, key=lambda scope: (scope.channel, str(list(scope.test)[1:])))


def observations(tests: list[Scope]) -> dict[int, Observation]:
    """Return what was observed of each channel that has a lift test."""
    found = {}
    for c, group in groupby(tests, lambda scope: scope.channel):
        own = list(group)
        lift, error, seen = np.array([(s.test.lift, s.error, s.seen) for s in own]).T
        if not seen.any():  # Nobody converted on those days, so the log has nothing to correct.
            continue
        precision = np.sum((seen / error) ** 2)
        weight = seen / error**2 / precision
        # The days that no test covered have a chance of their own in who converted.
        covered = np.max([scope.exposure for scope in own], 0).sum()
        elsewhere = own[0].chance * max(1 / covered - 1, 0)
        found[c] = Observation(
            weight @ lift,
            np.sqrt(1 / precision + elsewhere),
            np.tensordot(weight, [scope.expected for scope in own], 1),
        )
    return found


def _midnight(day: str, settings: Settings, later: int = 0) -> np.datetime64:
    """Return the UTC instant at which a day, or a later one, begins in the log's time zone."""
    local = (np.array([day], "datetime64[D]").astype(np.int64) + later) * DAY
    instant = to_utc(local.clip(EARLIEST, LATEST), settings.input.timezone or "UTC")
    return np.datetime64(int(instant[0]), "us")


def _counted(journeys: Journeys, test: LiftTest, settings: Settings) -> np.ndarray:
    """Mark the conversions on a test's days, among those that a moment holds."""

    def days_to(day: str, later: int = 0) -> float:
        since = _midnight(day, settings, later) - np.datetime64(journeys.origin)
        return float(since / np.timedelta64(1, "D"))

    first = days_to(test.start) if test.start else -np.inf
    after = days_to(test.end, 1) if test.end else np.inf
    if journeys.evidence.date_only:  # Bare dates are whole numbers in any time zone.
        first, after = np.round(np.array([first, after]) - days_to(journeys.origin) % 1)
    day = journeys.moments.day[journeys.conversion_moment[journeys.conversion_moment >= 0]]
    return (first <= day) & (day < after)


def _exposure(journeys: Journeys, channel: int) -> np.ndarray:
    """Share a channel's error among the conversions, by how closely each follows its ads."""
    ads, bought = journeys.ads, journeys.conversion_moment
    last = last_ads(journeys, journeys.vocabulary.channel_of[ads.type] == channel)
    since = np.where(last >= 0, journeys.moments.time[bought[bought >= 0]] - ads.time[last], np.inf)
    weight = 0.5 ** (since / FADING_DAYS) + 1e-6
    return weight / weight.sum()
