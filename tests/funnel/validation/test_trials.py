"""The tests of validation pass a sound estimator, and fail one that lacks what a log needs."""

import numpy as np
import pandas as pd
import pytest

from attribution_dag import inputs
from attribution_dag.errors import Unsupported
from attribution_dag.funnel.serving import demand, model
from attribution_dag.funnel.validation import trials
from attribution_dag.funnel.validation.refit import Estimator, Log
from tests.funnel.logs import START, rows, run_funnel, shop

NO_HOLDOUTS = pd.DataFrame(columns=["incremental"])


def validated(run, holdouts=NO_HOLDOUTS, **changes):
    settings = run.settings.model_copy(update=changes)
    return trials.validate(run.dataset, run.posterior, run.results, holdouts, settings)


def saturday_shoppers(users=500):
    rng = np.random.default_rng(0)
    seen, buyer = np.repeat(np.arange(users), 6), rng.integers(users, size=1500)
    day = np.where(rng.random(1500) < 0.7, 5 + 7 * rng.integers(4, size=1500), -1)
    day = np.where(day < 0, rng.uniform(0, 28, 1500), day + rng.random(1500))
    ads = rows(seen, rng.uniform(0, 28, len(seen)), "impression", "display")
    return pd.concat([ads, rows(buyer, day, "conversion")])


@pytest.mark.parametrize("knows_the_calendar", [True, False])
def test_a_model_without_the_calendar_fails_that_placebo(monkeypatch, knows_the_calendar):
    if not knows_the_calendar:
        monkeypatch.setattr(demand, "_peaks", lambda counts, _: np.ones((2, len(counts))))
        monkeypatch.setattr(model, "PEAK", 1e9)
    table = validated(run_funnel(saturday_shoppers())).table.set_index("test")
    assert table.loc["placebo_calendar", "passed"] == knows_the_calendar
    assert table.loc["placebo_random", "passed"]


def test_the_full_form_runs_every_test_and_notices_a_contradicting_experiment():
    test = {"channel": "display", "lift": 90, "standard_error": 1}
    run = run_funnel(shop(withheld=True), funnel={"lift_tests": [test]})
    ends = {"incremental": 0, "incremental_low": -30, "incremental_high": 30}
    found = validated(run, pd.DataFrame(ends, ["video"]), validation="full")
    tested = found.table.groupby("test")["channel"].agg(sorted).to_dict()
    assert tested == {
        **{f"placebo_{way}": [""] for way in ("random", "activity", "calendar", "interest")},
        "placebo_shifted": ["display", "search", "video"],
        "planted": ["", ""],
        "holdout": ["video"],
        "lift_test": ["display"],
        "halves": ["display", "search", "video"],
    }
    assert found.table.loc[~found.table["passed"], "test"].tolist() == ["lift_test"]
    assert found.doubted == {"display"}


def test_a_hidden_holdout_leaves_no_trace_of_itself(fitted, monkeypatch):
    log, seen = shop(withheld=True), []

    def shares(self, log):
        seen.append(log.events)
        return pd.DataFrame({"video": [0.1, 0.1]})

    monkeypatch.setattr(Estimator, "shares", shares)
    events = Log(inputs.from_frame(log, fitted.settings).events, None)
    tests = trials.Trials(Estimator(None, 0, fitted.settings, map), events, 100)
    (row,) = tests.hidden_holdout("video", trials.Estimate(5, 2, 8))
    held = set(log.loc[log["event"] == "withheld", "user_id"])
    assert set(seen[0]["user_id"]) == set(log["user_id"]) - held
    assert row.found == pytest.approx(0.1 * (seen[0]["event"] == "conversion").sum())
    assert row.high - row.found == pytest.approx(3)


def test_the_loyalty_placebo_is_aimed_by_purchases_that_the_fit_cannot_see(fitted, monkeypatch):
    events, seen = inputs.from_frame(shop(repeats=True), fitted.settings).events, []

    def shares(self, log):
        seen.append(log.events)
        return pd.DataFrame(0.0, [0], log.events["channel"].cat.categories)

    monkeypatch.setattr(Estimator, "shares", shares)
    estimator = Estimator(fitted.posterior.median(), 0, fitted.settings, map)
    trials.Trials(estimator, Log(events, None), 100).loyalty()
    (later,), hidden = seen, events[events["timestamp"] < START + pd.Timedelta(days=3.9)]
    assert later["timestamp"].min() > hidden["timestamp"].max()
    ads = later.dropna(subset="channel").query("channel not in ['display', 'video', 'search']")
    bought = hidden.loc[hidden["event"] == "conversion", "user_id"]
    assert bought.nunique() < 0.2 * 400
    assert ads["user_id"].isin(set(bought)).mean() > 0.6


def test_a_large_log_is_sampled_for_the_quick_form_and_scaled_back(fitted, monkeypatch):
    sizes = []

    def shares(self, log):
        sizes.append(log.users)
        return pd.DataFrame(0.5, [0], log.events["channel"].cat.categories)

    monkeypatch.setattr(Estimator, "shares", shares)
    monkeypatch.setattr(trials, "QUICK_EVENTS", len(fitted.dataset.events) / 2)
    table = validated(fitted).table
    assert sizes == [pytest.approx(fitted.dataset.users / 2, rel=0.15)]
    assert (table["found"] == fitted.dataset.conversions / 2).all()
    assert not table["passed"].any()


def test_the_smallest_detectable_effect_allows_for_what_is_missed():
    table = pd.DataFrame({"test": "planted", "expected": [100, 200], "found": [50, 100]})
    table = table.assign(low=table["found"] - 19.6, high=table["found"] + 19.6)
    assert trials.smallest_detectable(table) == pytest.approx(2.8 * 10 / 0.5, rel=0.01)
    assert trials.smallest_detectable(table.assign(low=0)) is None


def test_a_log_with_no_visit_to_put_a_link_on_is_not_tested():
    log = shop()
    lone = log[log["event"] == "visit"][:1].assign(timestamp=log["timestamp"].min())
    run = run_funnel(pd.concat([log[log["event"].isin(["click", "conversion"])], lone]))
    with pytest.raises(Unsupported, match="too few rows"):
        validated(run)


def test_the_papers_clock_is_not_tested(fitted_paper):
    with pytest.raises(Unsupported, match="paper's clock"):
        validated(fitted_paper)
