"""Ads that never ran, added to a real log. Its visits and conversions stay as they were.

Whatever an invented ad seems to do is the estimator's error, unless an effect was planted.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from attribution_dag import ragged
from attribution_dag.errors import Unsupported
from attribution_dag.funnel.data.arranging import DAY, days_since
from attribution_dag.funnel.data.journeys import NO_CLICK, Journeys, subset
from attribution_dag.funnel.model.steps import SHARD
from attribution_dag.funnel.serving.background import Background
from attribution_dag.funnel.serving.model import presence_in
from attribution_dag.inputs.canonical import CLICK, EVENTS, IMPRESSION, VISIT

LINK_SHARE = 0.1  # A link takes at most this share of the unpaid visits.
FEWEST_ADS, MOST_ADS = 1.0, 6.0  # Of one invented channel, for the average user.
INTEREST_DAYS = 5.0  # The mean gap between a moment and an ad that is aimed at its interest.
AIMED = 0.1  # The share of that channel's ads that are aimed so.
FOLLOWING_DAYS = 7.0  # The mean wait from a row to an ad that follows its user's activity.
LINK_DAYS, LINKS_A_DAY = 3.0, 0.04  # A link is used by an unpaid visit within so many days.
MOST_PLANTED = 0.6  # Of the conversions that an ad could have caused.
BUSIEST = 1 / 7  # The share of days that the calendar's ads are sent before.


class Invented(NamedTuple):
    """One channel's ads, on the journeys' clock, and the conversions that they caused."""

    user: np.ndarray
    time: np.ndarray
    caused: int = 0


class Inventor:
    """Serves ads to a log's users while they are there.

    In a log of impressions they are impressions. Any other log is fitted without presence, so its
    ads are paid links that unpaid visitors pass through, and the same model is put to the test.
    """

    def __init__(
        self, journeys: Journeys, background: Background, rng: np.random.Generator
    ) -> None:
        words, users = journeys.vocabulary, len(journeys.users)
        self.journeys, self.background, self.rng = journeys, background, rng
        self.links = not words.streams
        if self.links and not words.has_unpaid_visits:
            raise Unsupported("The log has neither impressions nor unpaid visits to imitate.")
        self.arrives, self.leaves = _lives(journeys, background, rng)
        self.days = np.maximum(self.leaves - self.arrives, 0)
        if self.links:
            self.rate = LINKS_A_DAY
        else:
            usual = words.marks("impression")[journeys.ads.type].sum() / len(words.streams) / users
            self.rate = np.clip(usual, FEWEST_ADS, MOST_ADS) / max(self.days.mean(), 1e-9)

    def at_random(self, share: float | np.ndarray = 1.0) -> Invented:
        """Serve at a steady rate, which is this multiple of the usual one for all or each user."""
        user = ragged.owners(self.rng.poisson(share * self.rate * self.days))
        return Invented(user, self.arrives[user] + self.days[user] * self.rng.random(len(user)))

    def by_activity(self) -> Invented:
        """Follow users' own rows: half of the ads come after moments, and half after other ads."""
        parts = []
        for rows in (self.journeys.ads, self.journeys.moments):
            each = self.rate * self.days.sum() / len(rows.time) / 2
            after = ragged.owners(self.rng.poisson(each, len(rows.time)))
            time = rows.time[after] + self.rng.exponential(FOLLOWING_DAYS, len(after))
            parts.append(self._while_there(rows.user[after], time))
        return _joined(*parts)

    def by_interest(self) -> Invented:
        """Serve more around moments, before and after alike, as if users' interest were seen."""
        moments, steady = self.journeys.moments, self.at_random(1 - AIMED)
        each = AIMED * self.rate * self.days.sum() / len(moments.time)
        near = ragged.owners(self.rng.poisson(each, len(moments.time)))
        time = moments.time[near] + self.rng.laplace(0, INTEREST_DAYS, len(near))
        return _joined(steady, self._while_there(moments.user[near], time))

    def by_calendar(self) -> Invented:
        """Send to everyone in the day before each of the busiest days."""
        days = int(self.journeys.days) + 1
        busy = np.bincount(self.journeys.moments.time.astype(int), minlength=days) + 1
        around = pd.Series(busy).rolling(15, min_periods=1, center=True).median()
        chosen = np.argsort(busy / around.to_numpy())[-max(round(BUSIEST * days), 1) :]
        count = self.rng.poisson(self.rate * days, len(self.days))
        user = ragged.owners(count * (self.days > 0))
        time = self.rng.choice(chosen, len(user)) - self.rng.random(len(user))
        return self._while_there(user, time)

    def shifted(self, channel: str) -> Invented:
        """Repeat a real channel's ads a week later, or a day later where ids are short-lived.

        Ads are never moved earlier, since one that followed a visit would then foretell it.
        """
        ads, shift = self.journeys.ads, 7 if self.background.demand.presence >= 21 else 1
        words = self.journeys.vocabulary
        own = ads.type == (words.main_type(channel) if channel in words.channels else -1)
        return self._while_there(ads.user[own], ads.time[own] + shift)

    def planted(self, share: float, half_life: float) -> Invented:
        """Serve at random, and put one more ad shortly before about this share of conversions.

        That is how a log looks when random ads cause those conversions, by an effect that halves
        in so many days.
        """
        moments, bought = self.journeys.moments, self.journeys.conversion_moment
        bought, counts = np.unique(bought[bought >= 0], return_counts=True)
        user, wait = moments.user[bought], self.rng.exponential(half_life / np.log(2), len(bought))
        time = moments.time[bought] - wait
        possible = time > self.arrives[user]
        if self.journeys.evidence.date_only:  # An impression counts only from the next day.
            possible &= time < np.floor(moments.time[bought])
        if self.journeys.vocabulary.customers_only:  # A first conversion is given, not explained.
            possible &= ~ragged.changes(user)
        chance = share * counts.sum() / max(counts[possible].sum(), 1)
        chosen = possible & (self.rng.random(len(bought)) < min(chance, MOST_PLANTED))
        causes = Invented(user[chosen], time[chosen], int(counts[chosen].sum()))
        return _joined(self.at_random(), causes)

    def added_to(self, events: pd.DataFrame, channels: dict[str, Invented]) -> pd.DataFrame:
        """Return the journeys' own log with these channels in it."""
        events = events.assign(channel=events["channel"].cat.add_categories(list(channels)))
        parts, moments = [events], self.journeys.moments
        free = (moments.source == NO_CLICK) & (moments.visits > 0)
        for name, ads in channels.items():
            user, stamps = self._links(events, ads, free) if self.links else self._stamps(ads)
            rows = {
                "user_id": pd.Categorical.from_codes(user, dtype=events["user_id"].dtype),
                "timestamp": stamps,
                "event": EVENTS[CLICK if self.links else IMPRESSION],
                "channel": name,
            }
            parts.append(pd.DataFrame(rows).astype(events.dtypes[list(rows)]))
        whole = pd.concat(parts, ignore_index=True).astype(events.dtypes)
        return whole.sort_values(["user_id", "timestamp", "event"], ignore_index=True)

    def _while_there(self, user: np.ndarray, time: np.ndarray) -> Invented:
        there = (self.arrives[user] < time) & (time < self.leaves[user])
        return Invented(user[there], time[there])

    def _stamps(self, ads: Invented) -> tuple[np.ndarray, np.ndarray]:
        timing, day = self.journeys.vocabulary.timing, np.floor(ads.time)
        assert timing
        first, last = np.datetime64(timing.first), np.datetime64(timing.last)
        if timing.date_only:
            return ads.user, np.minimum(first + day * DAY, last)
        day += np.interp(ads.time % 1, timing.busy_hours, np.linspace(0, 1, 25))
        stamps = np.datetime64(self.journeys.origin) + day * DAY.astype("timedelta64[us]")
        return ads.user, np.clip(stamps, first, last)

    def _links(
        self, events: pd.DataFrame, ads: Invented, free: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a click at the start of each unpaid visit that soon follows one of these ads.

        A visit comes through one link only, so those that are used are no longer `free`.
        """
        moments, span = self.journeys.moments, self.journeys.days + 2 * LINK_DAYS
        unpaid = np.flatnonzero(free)
        visits = np.append((moments.user * span + moments.time)[unpaid], np.inf)
        place = np.searchsorted(visits, shown := ads.user * span + ads.time)
        used = unpaid[np.unique(place[visits[place] - shown < LINK_DAYS])]
        used = self.rng.permutation(used)[: round(LINK_SHARE * len(unpaid))]
        free[used] = False
        rows = events[events["event"] == EVENTS[VISIT]]
        stamps = rows["timestamp"].to_numpy()
        first = events["timestamp"].to_numpy().min()
        day = days_since(first, stamps, self.journeys.evidence.date_only)
        row = np.searchsorted(
            rows["user_id"].cat.codes.to_numpy() * span + day,
            (moments.user * span + moments.day)[used],
        )
        return moments.user[used], stamps[row]


def _joined(one: Invented, other: Invented) -> Invented:
    return Invented(
        np.append(one.user, other.user), np.append(one.time, other.time), one.caused + other.caused
    )


def _lives(
    journeys: Journeys, background: Background, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the time at which each user arrived, and that at which they left."""
    users = np.arange(len(journeys.users))
    arrives, leaves = np.full(len(users), journeys.days), np.zeros(len(users))
    for first in users[::SHARD]:
        some = users[first : first + SHARD]
        pieces, presence = presence_in(subset(journeys, some)[0], background.serving)
        own = ragged.owners(np.diff(pieces.start))
        there = presence > rng.random(len(some))[own]
        np.minimum.at(arrives, some[own[there]], pieces.begin[there])
        np.maximum.at(leaves, some[own[there]], pieces.end[there])
    return arrives, leaves
