"""Lift tests, holdouts and kinds of channel, as they reach the answers of one fit."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest

from attribution_dag import inputs, pipeline
from attribution_dag.errors import InputError
from attribution_dag.funnel.data.randomised import holdout_strength
from attribution_dag.funnel.effects.attribution import attribute_funnel
from attribution_dag.funnel.effects.caveats import caveats
from attribution_dag.funnel.effects.kinds import KINDS
from attribution_dag.funnel.effects.lift_tests import _counted, observations, scopes
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.parallel import on_threads
from attribution_dag.settings import Kind, LiftTest, Settings
from tests.funnel.logs import journeys_of, rows, shop

ENDS = ["incremental_low", "incremental", "incremental_high"]
EARLY, LATE = {"end": "2024-03-09"}, {"start": "2024-03-10"}


def lift(channel, size, error, **more):
    return {"channel": channel, "lift": size, "standard_error": error, **more}


def answers(run, *tests, **options):
    settings = Settings(funnel={"lift_tests": list(tests)}, **options)
    results = attribute_funnel(run.journeys, run.posterior, settings)
    return results.credit.set_index("channel"), results


def not_randomised(found):
    return sorted(name for c in found if "not randomised" in c.finding for name in c.channels)


def test_two_tests_are_one_of_their_pooled_precision_in_any_order(fitted):
    tests = lift("video", 30, 3), lift("Video", 60, 3), lift("search", 5, 4)
    credit, _ = answers(fitted, *tests)
    pd.testing.assert_frame_equal(answers(fitted, *tests[::-1])[0], credit, check_exact=True)
    pd.testing.assert_frame_equal(answers(fitted, lift("video", 45, 4.5**0.5), tests[2])[0], credit)
    assert credit.loc["video", "incremental"] == pytest.approx(45, abs=1)


def test_lift_tests_reach_the_total_the_curves_and_the_revenue(fitted):
    credit, results = answers(fitted, *(lift(c, 10, 0.3) for c in ("display", "video", "search")))
    before, total = fitted.results.total, results.total
    assert total.high - total.low < (before.high - before.low) / 6
    assert total.mean == pytest.approx(30, rel=0.1)
    assert results.total_value.mean == pytest.approx(100 * total.mean, rel=0.1)
    for curves, name in ((results.response.conversions, ""), (results.response.value, "_value")):
        ends = credit[[f"incremental{name}_low", f"incremental{name}_high"]][:-1]
        np.testing.assert_allclose(np.quantile(-curves[:, :, 0], [0.025, 0.975], 0).T, ends)
    assert (results.response.conversions[:, :, -1].mean(0) > 3).all()


def test_a_test_on_half_of_the_users_and_all_the_days_sees_half_of_the_effect(fitted):
    half = lift("search", 10, 1, share=0.5, start="2024-03-04", end="2024-03-15")
    pd.testing.assert_frame_equal(
        answers(fitted, half)[0], answers(fitted, lift("search", 20, 2))[0]
    )


def test_the_effects_on_early_and_on_late_conversions_add_up(fitted):
    design = fitted.posterior.design

    def expected(days):
        settings = Settings(funnel={"lift_tests": [lift("search", 1, 1, **days)]})
        stepper = stepper_for(fitted.journeys, design)
        found = observations(scopes(stepper, Model(design), fitted.posterior, settings, on_threads))
        ((channel, test),) = found.items()
        return channel, test.expected / test.lift  # Both were scaled up to the whole log.

    (channel, early), (_, late) = expected(EARLY), expected(LATE)
    whole = fitted.posterior.switched_off.by_channel[:, channel]
    np.testing.assert_allclose(early + late, whole, atol=1e-3)
    # The clicks' visits are worth about the conversions made in them, on each part's own days.
    moments = fitted.journeys.moments
    own = moments.source == fitted.journeys.vocabulary.main_type("search")
    bought_early = np.mean(moments.day[own & moments.converts] < 6)
    share = np.diff(early.mean(1)) / np.diff(whole.mean(1))
    assert share.item() == pytest.approx(bought_early, abs=0.15)


def test_tests_that_cover_the_days_between_them_settle_more_than_one_does(fitted):
    early, late = lift("video", 20, 0.5, **EARLY), lift("video", 25, 0.5, **LATE)
    low, _, high = answers(fitted, early, late)[0].loc["video", ENDS]
    assert low < 45 < high < low + 4
    low, mean, high = answers(fitted, early)[0].loc["video", ENDS]
    assert mean > 30 and high - low > 4


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "America/Los_Angeles"])
@pytest.mark.parametrize("precision", ["s", "D"])
def test_a_tests_days_are_the_logs_own_and_both_count(zone, precision):
    log = shop().query("event == 'impression' or event == 'conversion'")
    log = log.assign(timestamp=log["timestamp"].dt.floor(precision))
    test = LiftTest(**lift("video", 1, 1, start="2024-03-06", end="2024-03-12"))
    source = {"input": {"timezone": zone}}
    counted = _counted(journeys_of(log, **source), test, Settings(**source))
    days = log.query("event == 'conversion'").sort_values("user_id")["timestamp"].dt.day
    assert counted.tolist() == days.between(6, 12).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"funnel": {"lift_tests": [lift("video", 1, 1, start="2024-03-03")]}}, "outside the log"),
        ({"funnel": {"lift_tests": [lift("video", 1, 1, end="2024-03-16")]}}, "outside the log"),
        ({"funnel": {"lift_tests": [lift("video", 1, 1, end="9999-12-31")]}}, "outside the log"),
        ({"funnel": {"lift_tests": [lift("video", 1, 1, **LATE)]}, "preset": "paper"}, "clock"),
        ({"channels": {"radio": {"kind": "affiliate"}}}, "'channels.radio'.*display"),
        ({"channels": {"video": {"kind": "affiliate"}, "Video": {"kind": "retargeting"}}}, "two"),
    ],
)
def test_settings_that_do_not_fit_the_log_are_refused_before_any_fitting(options, message):
    settings = Settings(**options)
    with pytest.raises(InputError, match=message):
        pipeline.journeys(inputs.from_frame(shop(), settings), settings)


def test_a_lift_test_is_set_beside_the_logs_own_estimate_and_the_result(fitted):
    early = lift("search", 3, 0.2, share=0.5, **EARLY)
    credit, results = answers(fitted, lift("Video", 45, 1), early)
    table = results.lift_tests.set_index("channel")
    log, result = ([f"{name}_low", name, f"{name}_high"] for name in ("log", "result"))

    assert fitted.results.lift_tests is None
    assert table.loc["search", list(early)[1:]].tolist() == list(early.values())[1:]
    assert table.loc["video", log].tolist() == pytest.approx(list(fitted.credit.loc["video", ENDS]))
    assert table.loc["video", result].tolist() == pytest.approx(list(credit.loc["video", ENDS]))
    assert table.loc["search", result].tolist() == pytest.approx([2.6, 3, 3.4], abs=0.1)
    assert 0 < table.loc["search", "log"] < fitted.credit.loc["search", "incremental"] / 2
    strong = results.support.query("strength >= 1")["channel"]
    assert sorted(strong) == ["search", "video"] and not fitted.results.support["strength"].any()


def test_only_a_sharp_lift_test_removes_a_caveat(fitted):
    _, results = answers(fitted, lift("video", 5, 1000), lift("display", 5, 2))
    assert not_randomised(results.caveats) == ["search", "video"]


@pytest.mark.parametrize("channel", ["display", "video", "search"])
def test_one_withheld_row_is_no_evidence(channel):
    plain = journeys_of(shop())
    one = journeys_of(pd.concat([shop(), rows([7], [3.5], "withheld", channel)]))
    np.testing.assert_array_equal(one.vocabulary.caused_visits, plain.vocabulary.caused_visits)
    assert caveats(one, {}, np.ones(3)) == caveats(plain, {}, np.ones(3))
    assert holdout_strength(one).max() < 0.2**2  # One user measures a lift to ±100% at best.


def test_a_holdouts_strength_grows_with_its_size():
    small, large = (journeys_of(shop(users, withheld=True)) for users in (200, 4000))
    assert "video" in not_randomised(caveats(small, {}, np.ones(3)))
    assert "video" not in not_randomised(caveats(large, {}, np.ones(3)))
    # The textbook error of a ratio of two rates, for a quarter of 3,100 users held out.
    rate = large.converted.mean()
    error = np.sqrt((1 - rate) / rate * (1 / 775 + 1 / 2325))
    assert holdout_strength(large).max() == pytest.approx((0.2 / error) ** 2, rel=0.1)


def test_an_unknown_share_of_visits_reaches_both_click_bounds(fitted):
    search = fitted.journeys.vocabulary.channels.index("search")
    carry_over, visits_too = fitted.posterior.switched_off.by_channel[:, search].mean(1)
    low, _, high = fitted.credit.loc["search", ENDS]
    assert low < carry_over < visits_too < high


@pytest.mark.parametrize(("kind", "share"), [("brand_search", 0.10), ("generic_search", 0.86)])
def test_a_kind_places_the_estimate_between_the_click_bounds(fitted, kind, share):
    search = fitted.journeys.vocabulary.channels.index("search")
    run = with_strong_effects(fitted)  # Or the chance that it is useless would move it too.
    bounds = run.posterior.switched_off.by_channel[:, search].mean(1)
    credit, _ = answers(run, channels={" SEARCH": {"kind": kind}})
    expected = np.interp(share, [0, 1], bounds)
    assert credit.loc["search", "incremental"] == pytest.approx(expected, abs=0.3)
    assert credit.loc["video", ENDS].equals(answers(run)[0].loc["video", ENDS])


def test_every_kind_has_priors():
    assert set(KINDS) == set(get_args(Kind))


def with_strong_effects(run):
    lost = run.posterior.switched_off
    posterior = replace(run.posterior, switched_off=replace(lost, draws=lost.draws + 30))
    return type(run)(journeys=run.journeys, posterior=posterior)


def test_retargeting_may_be_worth_nothing_whatever_the_log_says(fitted):
    run = with_strong_effects(fitted)
    plain, doubted = (
        answers(run, channels={"video": {"kind": kind}})[0].loc["video", ENDS]
        for kind in (None, "retargeting")
    )
    assert doubted.iloc[0] <= 0 < plain.iloc[0]
    assert doubted.iloc[1] < plain.iloc[1] < doubted.iloc[2]


def test_copied_conversion_times_give_intervals_that_reach_zero(fitted):
    run = with_strong_effects(fitted)
    assert (answers(run)[0]["incremental_low"][:-1] > 0).all()
    run.journeys = replace(run.journeys, evidence=replace(run.journeys.evidence, tied_share=0.9))
    credit, results = answers(run)
    assert (credit[["incremental_low", "credit_low"]][:-1] <= 0).all(axis=None)
    assert results.total.low <= 0 < results.total.mean


@pytest.mark.parametrize("size", [15, 70, -70, 500])
def test_no_ad_earns_more_than_the_conversions_that_follow_it(fitted, size):
    credit, results = answers(fitted, lift("video", size, 1), lift("search", size / 2, 1))
    bought = fitted.dataset.events.query("event == 'conversion'")
    pairs = results.touches.reset_index().merge(bought, on="user_id", suffixes=("", "_bought"))
    after = pairs[pairs["timestamp"] <= pairs["timestamp_bought"]].groupby("index")["value_bought"]
    touches = results.touches
    for column in ("credit", "credit_low", "credit_high"):
        assert (touches[column].abs() <= after.size()).all()
    assert (touches["value"].abs() <= after.sum() + 1e-6).all()
    sums = touches.groupby("channel")[["credit", "value"]].sum()
    np.testing.assert_allclose(sums, credit.loc[sums.index, ["credit", "value"]], atol=1e-6)
    assert credit["credit"].sum() == pytest.approx(len(bought))
    assert credit["credit_low"].iloc[-1] > -1e-6
    assert any("whole log" in caveat.finding for caveat in results.caveats) == (size > len(bought))
