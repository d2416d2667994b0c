"""The users and conversions that a test of each length would see, going by the log's last weeks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from attribution_dag import ragged
from attribution_dag.inputs.canonical import CLICK, CONVERSION, IMPRESSION
from attribution_dag.inputs.dataset import Dataset

HOLDOUT, SPLIT = "holdout", "split"
"""A holdout logs the ads that it withholds, so it compares only the users whom they would reach.

Nobody can log a click that was not made. So a channel of clicks is off for a part of the whole
audience, and that split compares everyone.
"""

WEEKS = (2, 3, 4, 6, 8, 10, 12)
FADING_DAYS = 14
"""An ad this old is taken to have half the part in a conversion that a new ad has."""

FEWEST_CONVERSIONS = 30
"""Among the held-out users, and after the channel's ads. Fewer are not near enough to normal."""


class Window(NamedTuple):
    """What a test would see if it withheld nothing, in the quietest of the log's last weeks.

    weeks:       NaN for a path table, whose test lasts as long as the table's own period
    users:       those compared; infinite in a split, which cannot count who stays away
    conversions: theirs, which in a holdout count from each user's first ad of the test
    squares:     the sum of the squares of each user's conversions, which repeat buyers raise
    following:   the conversions that follow an ad of the test
    effect:      the share of the channel's effect in the whole log that the test's ads would have
                 before it ends. Earlier ads reached both groups, so this builds up slowly.
    """

    weeks: float
    users: float
    conversions: float
    squares: float
    following: float
    effect: float


class ChannelTraffic(NamedTuple):
    """`following` counts the whole log's conversions that come after one of the channel's ads."""

    design: str
    following: float
    windows: list[Window]


@dataclass(frozen=True)
class Traffic:
    """The channels that have ads, and their spend. Only a log has a length and a last time."""

    channels: dict[str, ChannelTraffic] = field(default_factory=dict)
    spend: dict[str, float] = field(default_factory=dict)
    weeks: float | None = None
    end: str | None = None


class _Rows(NamedTuple):
    """Some rows of a log, in its order. `age` is in days before the log's end."""

    row: np.ndarray
    user: np.ndarray
    age: np.ndarray

    def take(self, keep: np.ndarray) -> _Rows:
        return _Rows(*(column[keep] for column in self))

    @property
    def week(self) -> np.ndarray:
        """Count the weeks that a test is judged on from 1, and give 0 to all before them."""
        return np.maximum(WEEKS[-1] - self.age // 7, 0).astype(np.int64)


def traffic_of(dataset: Dataset) -> Traffic:
    """Return the traffic of an event log or of a path table."""
    if dataset.events is None:
        return _of_paths(dataset)
    events = dataset.events
    kind, channel, user = (
        events[name].cat.codes.to_numpy() for name in ("event", "channel", "user_id")
    )
    time, names = events["timestamp"].to_numpy(), events["channel"].cat.categories
    end, day = time.max(), np.timedelta64(1, "D")

    def rows(row: np.ndarray) -> _Rows:
        return _Rows(row, user[row].astype(np.int64), (end - time[row]) / day)

    days = float((end - time.min()) / day)
    longest = min(int(days + 1) // 7, WEEKS[-1])  # The last day counts too.
    bought = rows(np.flatnonzero(kind == CONVERSION))
    served = np.flatnonzero(((kind == IMPRESSION) | (kind == CLICK)) & (channel >= 0))
    channels = {}
    for name, own in zip(names, ragged.grouped(served, channel[served], len(names)), strict=False):
        if len(own):
            design = HOLDOUT if np.mean(kind[own] == IMPRESSION) >= 0.5 else SPLIT
            channels[name] = _of_channel(design, rows(own), bought, longest)
    last = str(np.datetime_as_string(end, "s", "UTC"))
    return Traffic(channels, dataset.spend, max(days, 1) / 7, last)


def _of_paths(dataset: Dataset) -> Traffic:
    """A path table does not say which touches were impressions, or who bought twice."""
    assert dataset.paths is not None
    touched = dataset.paths.assign(channel=dataset.paths["path"].map(set)).explode("channel")
    following = touched.groupby("channel")["conversions"].sum()
    total = dataset.conversions
    channels = {
        str(name): ChannelTraffic(SPLIT, own, [Window(np.nan, np.inf, total, total, own, 1.0)])
        for name, own in following.drop(dataset.unpaid, errors="ignore").items()
    }
    return Traffic(channels, dataset.spend)


def _of_channel(design: str, ads: _Rows, bought: _Rows, longest: int) -> ChannelTraffic:
    follows = np.searchsorted(ads.row, bought.row) > np.searchsorted(ads.user, bought.user)
    following = int(follows.sum())
    if following < FEWEST_CONVERSIONS:  # Thousands of tiny channels must cost no time.
        return ChannelTraffic(design, following, [])
    # A test cannot count on a sale, or on demand that earlier weeks built up.
    replays = sorted(_replays(design, ads, bought, longest), key=lambda each: -each.following)
    quietest = {each.weeks: each._replace(effect=each.effect / following) for each in replays}
    return ChannelTraffic(design, following, sorted(quietest.values()))


def _replays(design: str, ads: _Rows, bought: _Rows, longest: int) -> Iterator[Window]:
    """Replay each test from each week on which it fits. `effect` is still in conversions."""
    last = WEEKS[-1]
    bought = bought.take(bought.week > 0)
    week, ad_week = bought.week, ads.week
    user_week = ads.user * (last + 1) + ad_week
    # The floor keeps an old ad from vanishing in the rounding of the running sum.
    stock = np.append(0, np.cumsum(0.5 ** np.minimum(ads.age / FADING_DAYS, 20)))
    before = np.searchsorted(ads.row, bought.row)
    every_ad = stock[before] - stock[np.searchsorted(ads.user, bought.user)]
    weekly = ragged.changes(user_week)
    active_user, active_week = ads.user[weekly], ad_week[weekly]
    for start in range(last - longest + 1, last):
        first = np.searchsorted(user_week, bought.user * (last + 1) + start)
        follows = before > first
        part = np.divide(stock[before] - stock[first], every_ad, np.zeros(len(week)), where=follows)
        active = active_week >= start
        entered = active_week[active][ragged.changes(active_user[active])]
        for weeks in (each for each in WEEKS if start + each <= last + 1):
            within = (start <= week) & (week < start + weeks)
            counted = within & follows if design == HOLDOUT else within
            each = np.unique_counts(bought.user[counted]).counts
            users = np.sum(entered < start + weeks) if design == HOLDOUT else np.inf
            sums = users, each.sum(), each @ each, follows[within].sum(), part[within].sum()
            yield Window(weeks, *map(float, sums))
