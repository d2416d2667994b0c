"""Upstream data-driven attribution (Sapp and Vaver, section 3).

Users exposed to a channel are compared with never-exposed users who share their history up to the
first exposure. Nothing that follows the ad is matched on, since the ad may have caused it.

Every prefix is summed over once. A channel's controls are those sums less its own exposed users, so
a channel costs time in proportion to its own users, however many channels there are.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from attribution_dag import ragged
from attribution_dag.errors import Unsupported
from attribution_dag.estimate import Z95, Estimate
from attribution_dag.inputs.canonical import CONVERSION
from attribution_dag.paths.events import EventArrays
from attribution_dag.paths.lift import Lift

MIN_CONVERSIONS = 10
MAX_UNMATCHED = 0.5
MIN_NEVER_EXPOSED = 0.7  # Of the users who share a history and are not served at that point.


@dataclass(frozen=True)
class _Cohort:
    """Sums over some users at each prefix, of the outcome of the next event and of later ones."""

    histories: np.ndarray
    people: np.ndarray
    moments: np.ndarray  # (conversions or value, [now, later, now², now·later, later²], prefixes)

    def less(self, other: _Cohort) -> _Cohort:
        left = self.histories - other.histories  # Exact, where the other differences are rounded.
        people, moments = self.people - other.people, self.moments - other.moments
        return _Cohort(left, people * (left > 0), moments * (left > 0))

    def describe(self, outcome: int, counted: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance of later + counted · now."""
        now, later, now2, both, later2 = ragged.ratio(self.moments[outcome], self.people)
        mean = later + counted * now
        return mean, np.maximum(later2 + 2 * counted * both + counted**2 * now2 - mean**2, 0)


class Upstream:
    """Every prefix that several histories share, and what their users went on to do.

    A slot is a place in a history: before each event, and after the last.
    """

    def __init__(self, log: EventArrays) -> None:
        log = log.without_withheld()
        log = log.merge_alike(ragged.ratio(log.value, log.weight[log.user]).view(np.uint64))
        lengths = log.lengths
        slots, end = lengths + 1, np.cumsum(lengths)
        self.weight, self.user, self.start = log.weight, ragged.owners(slots), ragged.starts(slots)

        self.exposures = _first_exposures(log)
        self.prefix = _shared_prefixes(log)

        self.outcomes, self.hidden_variance = [], log.hidden_variance
        for by_event in (log.kind == CONVERSION, ragged.ratio(log.value, log.weight[log.user])):
            now = np.insert(by_event.astype(float), end, 0)
            later = np.bincount(self.user, now)[self.user] - ragged.so_far(now, slots)
            self.outcomes.append((now, later))
        kept = np.flatnonzero(self.prefix >= 0)
        self.shared_slots = np.bincount(self.user[kept])
        self.everyone = self._cohort(kept, self.prefix[kept], int(self.prefix.max()) + 1)

    def _cohort(self, slots: np.ndarray, group: np.ndarray, groups: int) -> _Cohort:
        weight, moments = self.weight[self.user[slots]], []
        # A path table gives only a row's mean order, whose square is less than the mean square.
        hidden = 0 if self.hidden_variance is None else self.hidden_variance[self.user[slots]]
        for (now, later), more in zip(self.outcomes, (1, 1 + hidden), strict=True):
            now, later = now[slots], later[slots]
            terms = (now, later, more * now**2, now * later, more * later**2)
            moments.append([ragged.sums(group, weight * term, groups) for term in terms])
        people = ragged.sums(group, weight, groups)
        return _Cohort(np.bincount(group, minlength=groups), people, np.array(moments))

    def lift(self, channel: int, audience: float | None) -> Lift:
        """Return the effect of a channel, or raise Unsupported if the matches cannot tell it."""
        exposures = self.exposures[channel]
        weight = self.weight[self.user[exposures]]
        # Without the audience's size, nobody knows how many did nothing before and after.
        unknown = (self.prefix[exposures] == 0) & (audience is None)
        if weight @ unknown >= MAX_UNMATCHED * weight.sum():
            raise Unsupported(
                "most of its users first appear with it, and the data cannot show how people with "
                "no history convert; give --audience"
            )
        slots = exposures[(self.prefix[exposures] >= 0) & ~unknown]
        group, prefixes = pd.factorize(self.prefix[slots])
        exposed = self._cohort(slots, group, len(prefixes))

        # The way that each exposed user took to the ad, as far as it is shared with others.
        user = self.user[exposures]
        lengths = np.minimum(exposures - self.start[user] + 1, self.shared_slots[user])
        way = np.repeat(self.start[user], lengths) + ragged.positions(lengths)
        passes = pd.Index(prefixes).get_indexer(self.prefix[way])
        served = self._cohort(way[passes >= 0], passes[passes >= 0], len(prefixes))
        everyone = _Cohort(*(sums[..., prefixes] for sums in vars(self.everyone).values()))
        controls, waiting = everyone.less(served), everyone.less(exposed)
        for cohort in (controls, waiting):
            cohort.people[prefixes == 0] += max((audience or 0) - self.everyone.people[0], 0)

        people = exposed.people * (controls.people > 0)
        missing = 1 - people.sum() / weight.sum()
        if missing >= MAX_UNMATCHED:
            raise Unsupported(
                "most of its users have no unexposed user of like history; more users, or fewer "
                "and broader channels, would give more matches"
            )
        if (
            people @ ragged.ratio(controls.people, waiting.people)
            < MIN_NEVER_EXPOSED * people.sum()
        ):
            raise Unsupported(
                "so many users are served it sooner or later that those who never are make a "
                "biased comparison; `ipw` measures it instead, from a log with a random holdout"
            )
        compared = np.minimum(people, controls.people) @ controls.describe(0, 1)[0]
        if compared + people @ exposed.describe(0, 0)[0] < MIN_CONVERSIONS:
            raise Unsupported(
                f"its matched users have under {MIN_CONVERSIONS} conversions; supply a longer "
                "period or more users"
            )

        # A control counts at every prefix on its way, so its errors add up before they are squared.
        stands_for = ragged.ratio(people, controls.people)
        so_far = np.zeros(len(prefixes) + 1)
        so_far[passes] = ragged.so_far(np.append(stands_for, 0)[passes], lengths)
        leverage = people * (2 * so_far[:-1] - stands_for)
        matched_weight = self.weight[self.user[slots]] * (people > 0)[group]

        def effect(outcome: int) -> Estimate:
            now, later = self.outcomes[outcome]
            # A control who converts where the ad would stand may never have had the chance to see
            # it. Such conversions count only as far as exposed users convert straight after the ad.
            at_once = stands_for @ controls.moments[outcome, 0]
            counted = float(np.clip(ragged.ratio(matched_weight @ now[slots + 1], at_once), 0, 1))
            mean, variance = exposed.describe(outcome, 0)
            usual, usual_variance = controls.describe(outcome, counted)
            estimate = people @ (mean - usual)
            spread = max(people @ (variance + (mean - usual) ** 2), people @ usual_variance)
            margin = Z95 * np.sqrt(spread + leverage @ usual_variance)

            # Two other choices of controls are as defensible, so the interval takes in their
            # answers: count every conversion where the ad would stand, or keep users served later.
            shift = people @ (usual - waiting.describe(outcome, counted)[0])
            low = estimate - margin - (1 - counted) * abs(at_once) + min(shift, 0)
            high = estimate + margin + max(shift, 0)

            # Unmatched users get the matched users' effect. The interval allows for the ad doing
            # nothing for them, and for it causing all that they bought.
            theirs, scale = weight @ later[exposures] - people @ mean, 1 / (1 - missing)
            return Estimate(
                estimate * scale, min(low, low * scale), max(high + theirs, high * scale)
            )

        return Lift(effect(0), effect(1), missing)


def _first_exposures(log: EventArrays) -> list[np.ndarray]:
    """Return, for each channel, the slot before each user's first ad."""
    ads = np.flatnonzero(log.served)
    found = ragged.grouped(ads, log.channel[ads], len(log.channels))
    first = (events[ragged.changes(log.user[events])] for events in found)
    return [events + log.user[events] for events in first]


def _shared_prefixes(log: EventArrays) -> np.ndarray:
    """Number each slot's prefix, the empty one 0, or give -1 if no other history has it."""
    lengths = log.lengths
    hashes = ragged.so_far(ragged.scramble(log.symbol, ragged.positions(lengths)), lengths)
    prefix = pd.factorize(np.insert(hashes, ragged.starts(lengths), 0))[0]
    shared = np.bincount(prefix) > 1
    shared[0] = True  # With the silent users.
    return np.where(shared, np.cumsum(shared) - 1, -1).astype(np.int32)[prefix]
