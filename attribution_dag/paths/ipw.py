"""Inverse probability weighting on withheld ads.

Users who have lost every opportunity so far show what happens without the channel, and stand in for
those who won. With V(k) for the conversions that follow a k-th opportunity if no ad is ever served,

    V(k) = mean over users who lost their first k of (conversions until the next + V(k + 1) if any)
    lift = conversions after first opportunities - users · V(1)

That weights by the observed chance to lose at each depth, so a user-level holdout, whose later
opportunities are never won, is weighted once. Logged win probabilities sort users into bands, and
weight them within a depth.

At high win rates the controls run out after K losses. Stopping there measures the effect of
withholding the first K ads, without bias and with bounded weights. It is scaled up by the share of
conversions that later ads could still reach, so a useless ad gets nothing either way.
"""

from typing import NamedTuple

import numpy as np

from attribution_dag import ragged
from attribution_dag.errors import Unsupported
from attribution_dag.estimate import Z95, Estimate
from attribution_dag.paths.lift import Lift
from attribution_dag.paths.opportunities import Opportunities

# Conversions to expect among the controls: in all, at each depth used, and in each band.
MIN_CONVERSIONS, DEPTH_CONVERSIONS, BAND_CONVERSIONS = 3, 10, 20
MIN_CONTROLS = 10  # However often people buy, fewer users say nothing of how they differ.
MAX_WEIGHT = 20  # Relative to the usual weight at that depth.
MAX_USERS_BEYOND, MAX_CONVERSIONS_BEYOND = 0.5, 0.75


class _Part(NamedTuple):
    """What one band of users adds to an effect."""

    measured: float
    variance: float
    users_beyond: float  # Those who would be served past the last depth,
    beyond: float  # and their conversions from there on.
    unmatched: float  # Outcome of users so sure to win that no control stands for them.


def ipw_lift(found: Opportunities) -> Lift:
    """Return the effect of never serving these ads, or raise Unsupported."""
    first = found.take(found.depth == 0)
    rate = first.conversions.mean()
    expected = first.lost * rate
    if first.conversions.sum() < 2 * MIN_CONVERSIONS and expected.sum() < MIN_CONVERSIONS:
        raise Unsupported(  # Even withholding half would not do.
            "its users have too few conversions for any holdout; supply a longer or larger log"
        )
    if expected.sum() < MIN_CONVERSIONS or first.lost.sum() < MIN_CONTROLS:
        raise Unsupported("too few users had it withheld for so few conversions; withhold more")
    band = np.zeros(len(expected), np.int8)
    if not np.isnan(first.win_probability).any():
        band = _bands(first.win_probability, expected)
    outcomes, sure = np.array([first.conversions, first.value]), band < 0
    parts = [[_Part(0, 0, int(sure.sum()), total, total) for total in outcomes @ sure]]
    band = band[np.cumsum(found.depth == 0) - 1]
    parts += [_parts(found.take(band == b)) for b in range(band.max() + 1)]
    conversions, value = (_Part(*sums) for sums in np.sum(parts, axis=0))

    extrapolated = conversions.beyond / outcomes[0].sum()
    if (
        conversions.users_beyond > MAX_USERS_BEYOND * len(sure)
        or extrapolated > MAX_CONVERSIONS_BEYOND
    ):
        raise Unsupported(
            "nearly everyone is served it sooner or later, so too few users show what happens "
            "without it; hold out a random share of users"
        )

    def effect(total: _Part) -> Estimate:
        estimate = total.measured / (1 - extrapolated)
        noise = Z95 * total.variance**0.5 / (1 - extrapolated)
        margin = np.hypot(noise, estimate * extrapolated) + abs(total.unmatched)
        return Estimate(estimate, estimate - margin, estimate + margin)

    return Lift(effect(conversions), effect(value), extrapolated)


def _bands(win_probability: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Group users of like chances, so that each band's controls can expect enough conversions.

    Users who hardly ever lose, and have no such controls, are put in band -1.
    """
    chance = 1 - win_probability
    sure = chance * MAX_WEIGHT < chance.mean()
    sure &= expected @ sure < min(BAND_CONVERSIONS, expected @ ~sure)
    fine = (-4 * np.log2(np.maximum(chance, 1e-3))).astype(int)
    supply = np.bincount(fine, expected * ~sure)
    band, number, held = np.zeros(len(supply), np.int8), 0, 0.0
    for step in reversed(range(len(supply))):
        band[step], held = number, held + supply[step]
        if min(held, supply[:step].sum()) >= BAND_CONVERSIONS:
            number, held = number + 1, 0.0
    return np.where(sure, -1, band[fine])


def _parts(found: Opportunities) -> list[_Part]:
    """Measure one band's lift in conversions and in value."""
    depth, lost, first = found.depth, found.lost, found.depth == 0
    user, users = np.cumsum(first) - 1, np.count_nonzero(first)
    weight, factor = 1.0 * lost, _relative_weights(found)
    if factor is not None:
        logs = np.log(factor.clip(1 / MAX_WEIGHT, MAX_WEIGHT))
        weight *= np.exp(ragged.so_far(logs, np.bincount(user)).clip(-50, 50))

    rate = found.conversions[first].mean()
    controls = ragged.ratio(np.bincount(depth, weight) ** 2, np.bincount(depth, weight**2))
    depths = max(np.logical_and.accumulate(controls * rate >= DEPTH_CONVERSIONS).sum(), 1)
    weight = ragged.ratio(weight, np.bincount(depth, weight)[depth]) * (depth < depths)
    level = np.minimum(depth, depths - 1)
    again = np.roll(depth, -1) > 0
    onward = ragged.sums(level, weight * again, depths)
    arrivals = users * np.cumprod(np.append(1, onward))  # At each depth, with the channel off.
    stands_for = weight * arrivals[level]
    again &= depth < depths - 1

    # The conversions of those who go on past the last depth, as far as they are then served.
    past, served = depth == depths, np.count_nonzero(~lost)
    reached = ragged.ratio(np.sum(~lost & (depth >= depths)) * users, past.sum() * served)
    usual = BAND_CONVERSIONS / max(rate, 1e-12)  # Few go that far, so lean on the overall rate.
    their_rate = (found.conversions @ past + usual * rate) / (past.sum() + usual)
    beyond = arrivals[-1] * min(float(reached), 1)
    sure = np.zeros(len(depth), bool) if factor is None else factor > MAX_WEIGHT

    def part(later: np.ndarray) -> _Part:
        between = later - again * np.roll(later, -1)
        worth = np.append(ragged.sums(level, weight * between, depths), 0)
        for k in reversed(range(depths)):
            worth[k] += onward[k] * worth[k + 1]
        surprise = between + again * worth[level + 1] - worth[level]
        total = later[first]
        variance = users * (total - np.bincount(user, stands_for * surprise)).var()
        # Count two more conversions among the controls, for heavy ones that chance left out.
        size = total @ total / max(rate * users, 1)
        variance += 2 * size * (stands_for @ stands_for / stands_for.sum()) ** 2
        measured, unmatched = total.sum() - users * worth[0], later @ (sure & (depth < depths))
        return _Part(measured, variance, beyond, beyond * their_rate, unmatched)

    return [part(1.0 * found.conversions), part(found.value)]


def _relative_weights(found: Opportunities) -> np.ndarray | None:
    """Return the usual chance to lose at each opportunity's depth, over its own logged chance."""
    depth, lost = found.depth, found.lost
    logged = (found.win_probability < 1) | ((found.win_probability == 1) & ~lost)
    if not (logged & lost).any():
        return None
    stated = np.where(logged, found.win_probability, 0)
    # A holdout is one draw, though each of its rows may repeat the probability. So believe later
    # probabilities only as far as wins bear them out, allowing for chance.
    wins = np.bincount(depth, logged & ~lost)
    borne_out = np.minimum(ragged.ratio(wins + 2 * np.sqrt(wins), np.bincount(depth, stated)), 1)
    borne_out[0] = 1
    chance = 1 - stated * borne_out[depth]
    usual = ragged.ratio(np.bincount(depth, chance * logged), np.bincount(depth, logged))
    return np.where(logged, usual[depth] / np.maximum(chance, 1e-12), 1)
