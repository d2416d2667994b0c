"""Steps with a background, against direct integration of each user's activity."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from attribution_dag.funnel.model import calendar_steps
from attribution_dag.funnel.model import layout as k
from attribution_dag.funnel.model.calendar_steps import FEEDBACK_VISITS, HORIZON_DAYS
from attribution_dag.funnel.model.design import Clock, design_for
from attribution_dag.funnel.model.likelihood import log_likelihoods
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.schedule import ABSENT_BELOW, BURST
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.funnel.model.steps import Edit
from attribution_dag.funnel.model.terms import TERMS
from attribution_dag.funnel.serving.activity import activity_of, silent_activity
from attribution_dag.funnel.serving.background import fit_background
from attribution_dag.simulation.worlds import simulate
from tests.funnel import logs
from tests.funnel.logs import journeys_of, shop
from tests.funnel.model.examples import churning, with_background
from tests.funnel.model.reference import unpack

CLOCK = Clock(2.5, 5.0, 0.5)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)


def stepper_on(repeats=True):
    journeys = churning(repeats)
    return stepper_for(journeys, design_for(journeys, with_background(CLOCK, repeats), 2))


def everyone(stepper):
    return np.arange(len(stepper.journeys.users))


def each_journey(stepper, users):
    """Yield each user, their steps as (step, column), and when the steps end."""
    rows = stepper.rows(users)
    cuts = np.cumsum(rows.length)[:-1]
    values = np.split(rows.values.astype(float), cuts)
    yield from zip(users, values, np.split(rows.day, cuts), strict=True)


def chance_there(rows):
    """Return the chance that the kernel gives to the user's being there in each step."""
    return (1 - rows[:, k.TO_COME]) * np.append(1, np.cumprod(1 - rows[:-1, k.LEAVING]))


def quadrature(activity, user, ends, breaks=()):
    """Return Gauss's nodes between all jumps, with the user's activity and the step at each."""
    pieces = slice(*activity.start[user : user + 2])
    edges = np.unique(np.concatenate([[0], activity.end[pieces], ends, breaks]))
    edges = edges[edges <= ends[-1]]
    half = np.diff(edges)[:, None] / 2
    time = (edges[:-1, None] + half * (NODES + 1)).ravel()
    piece, step = np.searchsorted(activity.end[pieces], time), np.searchsorted(ends, time)
    return SimpleNamespace(
        time=time,
        presence=activity.presence[pieces][piece].astype(float),
        busy=activity.busy[pieces][piece],
        by_step=lambda f: np.bincount(step, f * (half * WEIGHTS).ravel(), len(ends)),
    )


def assert_integrates(stepper, rows, at, certain):
    """The time that a step is expected to last is the integral of presence, as a share of its peak.

    Time in which the user is all but surely absent may be left out.
    """
    top, there = 1 if certain else at.presence.max(), chance_there(rows)
    for columns, rate in (([k.DURATION], 1), ([k.EXPOSURE, *stepper.controls.by_the_day], at.busy)):
        most = at.by_step(at.presence * rate) / top
        least = at.by_step(at.presence * rate * (at.presence >= ABSENT_BELOW)) / top
        for found in there * rows[:, columns].T:
            np.testing.assert_allclose(found, np.clip(found, least, most), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("repeats", [False, True])
def test_durations_and_exposures_are_integrals_of_activity(repeats):
    stepper, doubts = stepper_on(repeats), []
    journeys, activity = stepper.journeys, activity_of(stepper.journeys, stepper.background, 0)
    for user, rows, ends in each_journey(stepper, everyone(stepper)):
        acts = journeys.moments.start[user + 1] > journeys.moments.start[user]
        assert_integrates(stepper, rows, quadrature(activity, user, ends), acts)
        assert ends[-1] == journeys.days or (rows[-1, k.CONVERTED] and not repeats)
        doubts.append(rows[:, [k.TO_COME, k.LEAVING]].max(0))
    assert (np.mean(np.array(doubts) > 0.5, 0) > 0.1).all()
    assert np.ptp(activity.busy) > 0.5


@cache
def in_bursts():
    journeys = journeys_of(simulate("bursts", 1000, 7, truth=False).events)
    clock = replace(CLOCK, background=fit_background(journeys))
    return stepper_for(journeys, design_for(journeys, clock, 2))


def test_the_burst_before_a_moment_is_a_step_of_its_own():
    stepper, journeys, found = in_bursts(), in_bursts().journeys, 0
    activity = activity_of(journeys, stepper.background, 0)
    for user, rows, ends in each_journey(stepper, np.unique(journeys.moments.user)[:150]):
        at = quadrature(activity, user, ends)
        assert_integrates(stepper, rows, at, certain=True)
        quiet_days = at.by_step(at.busy <= BURST)
        for moment in np.flatnonzero(rows[:, k.OUTCOMES].any(1)):
            if at.busy[np.searchsorted(at.time, ends[moment]) - 1] > BURST:
                found += 1
                assert quiet_days[moment - 1] == 0
    assert found > 50


def test_a_day_of_flighted_ads_is_a_step_of_its_own_and_an_even_log_has_none():
    log, user = shop(days=21), np.arange(400)
    newsletter = logs.rows(user, 11 + user / 401, "impression", "mail")
    for events, ends in ((log, [7, 14]), (pd.concat([log, newsletter]), [7, 11, 12, 14])):
        journeys = journeys_of(events)
        clock = Clock(7, 14, 0.25, fit_background(journeys))
        stepper = stepper_for(journeys, design_for(journeys, clock, 2))
        idle = np.flatnonzero(np.diff(journeys.moments.start) == 0)
        days = stepper.rows(idle).day
        common = np.bincount(days[days == days.round()].astype(int)) > len(idle) / 2
        assert np.flatnonzero(common).tolist() == ends


def test_in_bursts_a_counterfactual_keeps_part_of_the_brief_effects_before_its_last_moment():
    stepper = in_bursts()
    moments = stepper.journeys.moments
    users, first = np.unique(moments.user, return_index=True)
    off, real = (
        stepper.counterfactual(users, first, no_ads(stepper), None)[0],
        stepper.pack(users, first),
    )
    brief = stepper.columns.outcome[[f.causal and f.recency for f in stepper.design.features]]
    kept = off.values[:, brief].sum() / real.values[:, brief].sum()
    assert 0.1 < kept < 0.5
    assert not any(unpack(off, i)[-1, brief].any() for i in range(len(users)))


def test_no_stage_can_escape_an_ads_brief_effect_on_outcomes():
    design = stepper_on().design
    model = Model(design)
    theta = np.random.default_rng(0).normal(size=model.size)
    brief = [feature.causal and feature.recency for feature in design.features]
    effects = model.effects(model.coefficients(theta))[0, brief]
    for part in ("visit", "conversion"):
        first, second = effects[:, [rate.part == part for rate in design.rates]].T
        assert first.all()
        np.testing.assert_array_equal(first, second)


def test_a_silent_users_steps_are_integrals_of_their_activity():
    stepper = stepper_on()
    ((_, rows, ends),) = each_journey(stepper, np.array([-1]))
    activity = silent_activity(stepper.journeys, stepper.background)
    assert_integrates(stepper, rows, quadrature(activity, 0, ends), certain=False)
    assert rows[:, k.LEAVING].any()
    assert not rows[:, k.OUTCOMES].any()


def test_moves_weigh_recency_by_presence_and_outcomes_by_activity_too():
    stepper, gap = stepper_on(), 0.0
    ads, words = stepper.journeys.ads, stepper.journeys.vocabulary
    activity = activity_of(stepper.journeys, stepper.background, 0)
    features = [
        (place, feature.ad_type)
        for place, feature in enumerate(stepper.design.features)
        if feature.causal and feature.recency and feature.ad_type not in words.clicks
    ]

    def recency(shown, at):
        latest = np.append(-np.inf, shown)[np.searchsorted(shown, at, "right")]
        return 0.5 ** ((at - latest) / CLOCK.recency_half_life)

    for user, rows, ends in each_journey(stepper, everyone(stepper)[::4]):
        own = slice(*ads.start[user : user + 2])
        at, there = quadrature(activity, user, ends, ads.time[own]), chance_there(rows)
        present, moments = at.presence * (at.presence >= ABSENT_BELOW), rows[:, k.OUTCOMES].any(1)
        for place, ad_type in features:
            shown = ads.time[own][ads.type[own] == ad_type]
            found = rows[:, [k.FEATURES + place, stepper.columns.outcome[place]]].T
            for column, weight in zip(found, (present, present * at.busy), strict=True):
                total, area = at.by_step(weight), at.by_step(weight * recency(shown, at.time))
                lasts = (total > 0) & (there >= ABSENT_BELOW)
                np.testing.assert_allclose(column[lasts], area[lasts] / total[lasts], atol=1e-4)
                instant = recency(shown, ends[moments])
                np.testing.assert_allclose(column[moments], instant, atol=1e-4)
            gap = max(gap, np.abs(found[0] - found[1])[rows[:, k.EXPOSURE] > 0].max(initial=0))
    assert gap > 0.01


@pytest.mark.parametrize("repeats", [False, True])
def test_every_journey_has_steps_and_its_user_is_surely_there_at_each_outcome(repeats):
    stepper = stepper_on(repeats)
    moments, clicks = stepper.journeys.moments, stepper.journeys.vocabulary.clicks
    ads = stepper.journeys.ads
    for user, rows, ends in each_journey(stepper, everyone(stepper)):
        assert len(rows) > 0
        assert np.isfinite(rows).all()
        assert (np.diff(rows[:, k.TO_COME], prepend=1) <= 0).all()
        assert rows[-1, k.TO_COME] == 0
        assert ((rows[:, k.LEAVING] >= 0) & (rows[:, k.LEAVING] <= 1)).all()
        acts, own = rows[:, k.OUTCOMES].any(1), slice(*moments.start[user : user + 2])
        np.testing.assert_array_equal(ends[acts], moments.time[own])
        np.testing.assert_array_equal(rows[acts, k.CONVERTED], moments.converts[own])
        np.testing.assert_array_equal(chance_there(rows)[acts], 1)
        shown = ads.type[(ads.user == user) & (ads.time <= ends[-1])]
        for click, column in zip(clicks.values(), stepper.columns.clicks, strict=True):
            if click.impressions is not None:
                assert rows[:, column].sum() == np.sum(shown == click.impressions)


@pytest.mark.parametrize("repeats", [False, True])
def test_a_history_is_the_start_of_the_whole_journey(repeats):
    stepper = stepper_on(repeats)
    users = stepper.journeys.moments.user
    whole, cut = stepper.pack(users), stepper.pack(users, np.arange(len(users)))
    for i in range(len(users)):
        history = unpack(cut, i)
        expected = unpack(whole, i)[: len(history)]
        expected[-1, [k.MAY_LEAVE, k.LEAVING]] = 0  # What follows a history is not part of it.
        assert history[-1, k.OUTCOMES].any()
        # Controls are differences of running sums over all the journeys, which round differently.
        np.testing.assert_allclose(history, expected, rtol=2e-7, atol=1e-10)


def test_steps_do_not_depend_on_who_is_packed_with_a_user(monkeypatch):
    stepper, users = stepper_on(), np.array([7, 3, 3, 350, 0, 12, 7, 99])
    rank = np.arange(len(stepper.journeys.ads.time), dtype=np.int32) % 4
    edit = Edit(np.ones(len(stepper.design.features)), rank, np.arange(len(users)) % 5)
    together = stepper.rows(users, edit=edit)
    monkeypatch.setattr(calendar_steps, "USER_DAYS_AT_ONCE", 30)
    for found, expected in zip(stepper.rows(users, edit=edit), together, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def columns_where(stepper, test):
    """Mark the columns, the moves' and the outcomes', of the features that pass a test."""
    places = np.flatnonzero([test(feature) for feature in stepper.design.features])
    own = [*(k.FEATURES + places), *stepper.columns.outcome[places]]
    return np.isin(np.arange(stepper.columns.width), own)


def no_ads(stepper):
    return Edit(np.array([float(not feature.causal) for feature in stepper.design.features]))


@pytest.mark.parametrize("by_rank", [False, True])
def test_switching_ads_off_changes_nothing_but_their_effects(by_rank):
    stepper = stepper_on()
    users, edit = everyone(stepper), no_ads(stepper)
    if by_rank:
        rank = np.zeros(len(stepper.journeys.ads.time), np.int32)
        edit = Edit(np.ones_like(edit.scale), rank, np.zeros(len(users), int))
    real, off = stepper.rows(users).values, stepper.rows(users, edit=edit).values
    causal = columns_where(stepper, lambda feature: feature.causal)
    # A blanked click on a link leaves an unpaid visit.
    unpaid = columns_where(stepper, lambda feature: TERMS[feature.term].follows == "unpaid visits")
    assert real[:, causal].any(0).all()
    assert not off[:, causal].any()
    assert (off[:, unpaid] >= real[:, unpaid] - 1e-6).all()
    np.testing.assert_array_equal(off[:, ~causal & ~unpaid], real[:, ~causal & ~unpaid])


@cache
def histories():
    """Return every history's user and last moment, and its visits and conversions before that."""
    moments = churning().moments
    earlier = [slice(moments.start[user], last) for last, user in enumerate(moments.user)]
    visits, bought = ([x[own].sum() for own in earlier] for x in (moments.visits, moments.converts))
    return moments.user, np.arange(len(earlier)), np.array(visits), np.array(bought)


def test_a_counterfactuals_outcomes_are_the_real_ones_after_a_conversion_or_many_visits():
    stepper, (users, last, visits, bought) = stepper_on(), histories()
    edit, multiples = no_ads(stepper), np.array([0.5, 3.0])
    assert ((visits > FEEDBACK_VISITS) & (bought == 0)).any()
    assert ((visits < FEEDBACK_VISITS) & (bought > 0)).any()
    found, more = stepper.counterfactual(users, last, edit, multiples)
    real, edited = stepper.pack(users, last), stepper.pack(users, last, edit)
    outcome, clicks = stepper.columns.outcome, stepper.columns.clicks
    for i in range(len(users)):
        expected, seen, converted, factor = unpack(edited, i), 0, False, 1.0
        for t, (row, real_row) in enumerate(zip(expected, unpack(real, i), strict=True)):
            if (converted or seen >= FEEDBACK_VISITS) and t < len(expected) - 1:
                row[outcome] = real_row[outcome]
            else:
                row[clicks] *= multiples
                factor *= [1, *multiples][int(row[k.SOURCE])]
            seen, converted = seen + row[k.CHANCE], converted or row[k.CONVERTED]
        np.testing.assert_allclose(unpack(found, i), expected, rtol=1e-6)
        assert more[i] == pytest.approx(np.log(factor))


def test_multiplying_a_short_historys_clicks_is_multiplying_their_rates():
    stepper, (users, last, visits, bought) = stepper_on(), histories()
    short, model = (visits < FEEDBACK_VISITS) & (bought == 0), Model(stepper.design)
    users, last, multiples = users[short], last[short], np.array([0.5, 3.0])
    c, same_ads = model.coefficients(model.mean), Edit(np.ones(len(stepper.design.features)))
    steps, more = stepper.counterfactual(users, last, same_ads, multiples)
    found = log_likelihoods(model, steps, c)[0] + more
    model.click_rates(c)[:] *= multiples[:, None]
    expected = log_likelihoods(model, stepper.pack(users, last), c)[0]
    assert more.any()
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_future_lasts_the_horizon_for_those_who_stay():
    stepper = stepper_on()
    future = stepper.future(stepper.pack_everyone())
    days = future.totals(future.values[:, k.DURATION])
    assert days.max() == pytest.approx(HORIZON_DAYS, rel=0.05)
    assert (days <= HORIZON_DAYS + 1e-3).all()
    assert not future.values[:, [k.TO_COME, *k.OUTCOMES]].any()


def test_an_extra_ad_changes_only_its_own_columns():
    stepper = stepper_on()
    future, words = stepper.future(stepper.pack_everyone()), stepper.journeys.vocabulary
    video = words.main_type("video")
    own = columns_where(stepper, lambda feature: feature.causal and feature.ad_type == video)
    changed = (stepper.with_extra_ad(future, video).values != future.values).any((0, 2))
    np.testing.assert_array_equal(changed, own)
