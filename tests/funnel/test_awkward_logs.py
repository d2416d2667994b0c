"""Logs as users bring them: each gives a coherent answer, or a reason for giving none."""

import numpy as np
import pandas as pd
import pytest

from attribution_dag.credit import BASELINE
from attribution_dag.errors import InputError, Unsupported
from attribution_dag.funnel.data.journeys import NO_CLICK
from attribution_dag.funnel.data.split import split_users
from attribution_dag.funnel.fit.candidates import fit_candidate
from attribution_dag.funnel.model.design import Clock
from attribution_dag.funnel.model.layout import CONVERTED
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.funnel.rivals.comparison import compare_models
from attribution_dag.funnel.scoring import score
from attribution_dag.settings import Settings
from attribution_dag.simulation.worlds import simulate
from tests.funnel.logs import journeys_of, rows, run_funnel, shop
from tests.funnel.modes import at_mode

CLOCK = Clock(3.0, 14.0, 0.25)
LOG = shop()
BOUGHT = LOG[LOG["event"] == "conversion"]
OTHERS = sorted(set(LOG["user_id"]) - set(BOUGHT["user_id"]))


def only(*events):
    return LOG[LOG["event"].isin([*events, "conversion"])]


def plus(*extra):
    return pd.concat([LOG, *extra], ignore_index=True)


def assert_coherent(run, conversions=None):
    """Everything adds up, is finite and lies within its interval."""
    credit, results = run.credit, run.results
    channels = credit.drop(BASELINE)
    assert credit["credit"].sum() == pytest.approx(conversions or run.dataset.conversions)
    if not conversions:
        assert credit["value"].sum() == pytest.approx(run.dataset.value)
    for table, name in ((credit, "credit"), (channels, "incremental")):
        assert (table[f"{name}_low"] <= table[name] + 1e-6).all()
        assert (table[name] <= table[f"{name}_high"] + 1e-6).all()
    assert results.total.low <= results.total.mean <= results.total.high
    for part in (results.ad_types, results.touches):
        sums = part.groupby("channel")[["credit", "value"]].sum()
        sums = sums.reindex(channels.index, fill_value=0)
        np.testing.assert_allclose(sums, channels[["credit", "value"]], atol=1e-3)
    for shares in (results.users, results.over_time):
        np.testing.assert_allclose(shares[[*results.stages, "converted"]].sum(axis=1), 1, atol=1e-3)
    curves = results.response.conversions.mean(0)
    np.testing.assert_allclose(curves[:, 0], -channels["incremental"], atol=1e-6)
    np.testing.assert_allclose(curves[:, results.response.multipliers == 1], 0, atol=1e-6)
    bought = run.journeys.converted
    np.testing.assert_array_equal(results.users["converted"], bought)
    assert results.over_time["converted"].iloc[-1] == pytest.approx(bought.mean())
    scores = score(run.posterior.median(), run.dataset)
    assert np.isfinite(scores.drop(columns="user_id")).all(axis=None)
    assert scores["conversion_chance"].between(0, 1).all()


def findings(run):
    return " ".join(caveat.finding for caveat in run.results.caveats)


def test_an_ordinary_log(fitted):
    assert_coherent(fitted)


def test_the_paper_preset(fitted_paper):
    assert_coherent(fitted_paper)
    assert "paper's clock" in findings(fitted_paper)


@pytest.mark.parametrize(
    "log",
    [
        pytest.param(only("impression"), id="no visits"),
        pytest.param(only("click"), id="clicks only"),
        pytest.param(LOG[~LOG["channel"].isin(["video", "search"])], id="one channel"),
        pytest.param(shop(repeats=True), id="repeat buyers"),
    ],
)
def test_a_log_with_less_or_more_in_it(log):
    run = run_funnel(log)
    assert_coherent(run)
    comparison = compare_models(run.journeys, run.split, run.selection, run.settings)
    assert np.isfinite(comparison.table.drop(columns="model")).all(axis=None)
    totals = comparison.credit.groupby("method")["credit"].sum()
    assert totals.to_dict() == pytest.approx(
        dict.fromkeys(["logit", "latent_class", "funnel_no_het"], run.dataset.conversions)
    )


def test_dates_without_times():
    run = run_funnel(LOG.assign(timestamp=LOG["timestamp"].dt.floor("D")), clock=CLOCK)
    assert_coherent(run)
    assert "dates without times" in findings(run)


def test_several_conversions_in_one_session_all_count():
    again = BOUGHT.assign(timestamp=BOUGHT["timestamp"] + pd.Timedelta(seconds=5))
    once, twice = (run_funnel(log, clock=CLOCK) for log in (LOG, plus(again)))
    assert_coherent(twice)
    # The second conversions move the log's last instant at most, so only the draws differ.
    for column in ("credit", "incremental"):
        np.testing.assert_allclose(twice.credit[column], 2 * once.credit[column], atol=2)


def test_a_channel_that_touched_no_converter_earns_nothing():
    others = sorted(set(range(400)) - set(BOUGHT["user_id"].str[1:].astype(int)))[:40]
    days = np.linspace(1, 11, 20)
    radio = rows(others[:20], days, "impression", "radio")
    run = run_funnel(plus(radio, rows(others[20:], days, "click", "affiliate")), clock=CLOCK)
    assert run.credit.loc["radio", ["credit", "incremental"]].tolist() == [0, 0]
    assert run.credit.loc["affiliate", "incremental"] <= 0
    assert_coherent(run)


def test_ads_that_touched_no_converter_at_all_are_not_a_failure_to_converge():
    log = only("impression", "visit")
    with pytest.raises(Unsupported, match="ad"):
        journeys_of(log[~(log["user_id"].isin(BOUGHT["user_id"]) & log["channel"].notna())])


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_robot_does_not_decide_the_answer(preset):
    days = 60
    log, robot = shop(days=days), np.full(1300, 9999)
    beat = np.linspace(0, days - 0.2, len(robot))
    its = [
        rows(robot, beat, "impression", "video"),
        rows(robot, beat + 0.01, "visit"),
        rows(robot[:1], beat[-1:] + 0.011, "conversion", value=50),
    ]
    clean, run = (
        run_funnel(events, clock=Clock(61.0 if preset == "paper" else 6.0, 14, 0.25), preset=preset)
        for events in (log, pd.concat([log, *its]))
    )
    assert_coherent(run)
    for channel, row in clean.credit.drop(BASELINE).iterrows():
        found = run.credit.loc[channel, "incremental"]
        assert row["incremental_low"] <= found <= row["incremental_high"]


def test_withheld_rows_on_one_channel():
    run = run_funnel(shop(withheld=True), clock=CLOCK)
    assert_coherent(run)
    (observed,) = (c for c in run.results.caveats if "not randomised" in c.finding)
    assert sorted(observed.channels) == ["display", "search"]
    assert set(run.results.touches["event"]) == {"impression", "click"}


def test_a_region_known_only_on_conversions_is_not_used():
    log = shop(2000, regions=True)
    journeys = journeys_of(log.assign(region=log["region"].where(log["event"] == "conversion")))
    assert len(set(journeys.region)) == 1
    assert journeys.vocabulary.regions == []
    assert len(set(journeys_of(log).region)) == 3


def test_a_log_without_values_has_no_revenue():
    run = run_funnel(LOG.drop(columns="value"), clock=CLOCK)
    assert run.credit.filter(like="value").isna().all(axis=None)
    assert run.results.response.value is None
    assert run.credit["credit"].sum() == pytest.approx(len(BOUGHT))


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (LOG.drop(BOUGHT.index[10:]), "too few"),
        (LOG[LOG["user_id"].isin([*BOUGHT["user_id"][:40], *OTHERS[:20]])], "20 did not convert"),
        (
            LOG[LOG["user_id"].isin(BOUGHT["user_id"])],
            "Being in the log is then itself the outcome",
        ),
        (only("visit"), "no ads"),
        (shop(days=1), "less than two days"),
    ],
)
def test_a_log_that_cannot_teach_the_funnel_says_why(log, reason):
    with pytest.raises(Unsupported, match=reason):
        journeys_of(log)


def test_an_audience_smaller_than_the_log_is_refused():
    with pytest.raises(InputError, match="audience"):
        journeys_of(LOG, audience=100)


def test_a_vast_silent_audience_converges():
    run = run_funnel(LOG, audience=50_000_000)
    assert_coherent(run)
    assert run.posterior.diagnostics["leapfrogs_per_draw"] < 25


def test_an_overstated_audience_does_not_bend_the_fit():
    log = simulate("random", 2000, 3, truth=False).events
    true, vast = (at_mode(log, 2, audience=size).points for size in (2000, 50_000_000))
    np.testing.assert_allclose(vast, true, atol=1.5)


@pytest.mark.parametrize(("world", "left_out"), [("random", ""), ("always_on", "visit")])
def test_one_repeat_buyer_moves_the_answer_little(world, left_out):
    log = simulate(world, 1500, 3, truth=False).events
    converts = log["event"] == "conversion"
    first = converts & (converts.groupby(log["user_id"]).cumsum() == 1)
    again = log[first].nsmallest(1, "timestamp")
    again = again.assign(timestamp=again["timestamp"] + pd.Timedelta(days=9))
    log = log[(first | ~converts) & (log["event"] != left_out)]
    without, with_it = (at_mode(each, 2).points for each in (log, pd.concat([log, again])))
    np.testing.assert_allclose(with_it, without, atol=1.5)


def test_a_file_of_customers_credits_only_repeat_conversions():
    log = shop(1500, repeats=True)
    bought = log[log["event"] == "conversion"].sort_values("timestamp")
    run = run_funnel(log[log["user_id"].isin(bought["user_id"])])
    assert_coherent(run)
    assert "repeat conversions only" in findings(run)
    assert (run.results.users["converted"] == 1).all()
    steps = stepper_for(run.journeys, run.posterior.design).pack_everyone()
    repeats = run.journeys.moments.converts.sum() - len(run.journeys.users)
    assert steps.values[:, CONVERTED].sum() == repeats
    assert run.credit.loc[BASELINE, "credit"] > 0.95 * len(run.journeys.users)
    comparison = compare_models(run.journeys, run.split, run.selection, run.settings)
    assert np.isfinite(comparison.table.drop(columns="model")).all(axis=None)


def test_copied_conversion_times_get_no_hidden_stages():
    ads = LOG[LOG["event"] == "impression"].sort_values("timestamp")
    last = ads[ads["user_id"].isin(BOUGHT["user_id"])].drop_duplicates("user_id", keep="last")
    journeys = journeys_of(pd.concat([ads, last.assign(event="conversion", channel=None)]))
    with pytest.raises(Unsupported, match="very time of an impression"):
        fit_candidate(journeys, CLOCK, split_users(journeys, Settings()), 3, Settings())


def test_a_page_view_just_before_a_click_does_not_take_its_place():
    clicks = LOG[LOG["event"] == "click"]
    early = clicks.assign(event="visit", channel=None)
    early["timestamp"] -= pd.Timedelta(seconds=1)
    plain, preceded = journeys_of(LOG), journeys_of(plus(early))
    assert (plain.moments.source != NO_CLICK).any()
    np.testing.assert_array_equal(preceded.moments.source, plain.moments.source)


def test_bare_dates_are_recognised_in_any_time_zone():
    dated = LOG.assign(timestamp=LOG["timestamp"].dt.floor("D"))
    here, there = journeys_of(dated), journeys_of(dated, input={"timezone": "America/New_York"})
    assert there.evidence.date_only
    np.testing.assert_array_equal(there.ads.time, here.ads.time)
