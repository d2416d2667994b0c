"""Every model forecasts the log's second half from the same first half."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from attribution_dag.funnel.data.halfway import halfway
from attribution_dag.funnel.fit.forecasts import forecast, funnel_terms, gap_error
from attribution_dag.funnel.model.density import Panel
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.rivals.logit import fit_logit
from tests.funnel.logs import START, journeys_of, rows, shop


def panels(held_out):
    return [Panel(np.flatnonzero(side), np.ones(side.sum())) for side in (~held_out, held_out)]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_first_half_holds_no_later_ad(preset):
    log = shop()
    journeys = journeys_of(log, preset=preset)
    half = halfway(journeys, np.arange(len(journeys.users)))
    last = half.journeys.ads.timestamp.astype("datetime64[us]").max()
    assert abs(last - START - pd.Timedelta(days=6)) < pd.Timedelta(days=0.3)
    assert 0.45 < len(half.journeys.ads.time) / len(journeys.ads.time) < 0.65
    assert half.journeys.converted[half.asked].any() == journeys.vocabulary.repeat_buyers
    np.testing.assert_array_equal(half.journeys.converted | half.converts_later, journeys.converted)


def test_ads_that_stop_at_a_conversion_do_not_give_it_away(fitted):
    # Conversions come at random, and late. Each user has an ad a day until then.
    user, day = np.divmod(np.arange(1000 * 20), 20)
    buys = np.where(np.random.default_rng(0).random(1000) < 0.3, 12.5, np.inf)
    shown, buyers = day < buys[user], np.flatnonzero(buys < np.inf)
    ads = rows(user[shown], day[shown] + 0.3, "impression", "display")
    journeys = journeys_of(pd.concat([ads, rows(buyers, buys[buyers], "conversion")]))
    split = type(fitted.split)(np.arange(1000) % 2 == 0)

    measures = fit_logit(journeys, split, panels(split.held_out)[1]).measures

    assert measures["validation_log_likelihood"] > -5  # The whole log's counts tell who bought.
    assert measures["conversion_rmse"] == pytest.approx(np.sqrt(0.3 * 0.7), abs=0.02)


@pytest.mark.parametrize("run", ["fitted", "fitted_paper"])
def test_the_gap_between_two_forecasts_has_the_error_of_resampled_users(run, request):
    run = request.getfixturevalue(run)
    journeys, chosen, both = run.journeys, run.selection.chosen, panels(run.split.held_out)
    ours = forecast(partial(funnel_terms, Model(chosen.design), chosen.mode), journeys, *both)
    assert ours.measures.items() <= chosen.measures.items()
    outcome = pd.Series(journeys.converted, journeys.users["user_id"])
    oracle = forecast(lambda half: outcome[half.users["user_id"]].to_numpy(float), journeys, *both)
    assert oracle.measures["conversion_rmse"] < ours.measures["conversion_rmse"]

    blind = forecast(lambda half: np.zeros(len(half.users)), journeys, *both)
    users = len(ours.errors)
    again = np.random.default_rng(0).integers(users, size=(2000, users))
    gaps = np.sqrt(ours.errors[again].sum(1)) - np.sqrt(blind.errors[again].sum(1))
    assert gap_error(ours.errors, blind.errors) == pytest.approx(gaps.std(), rel=0.15)
