"""The verdicts, on either side of each threshold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from attribution_dag.answers import checks
from tests.answers.faults import FAULTS, groups, with_benchmarks, with_experiment, without_faults
from tests.report import made_up


def failed(results):
    return [name for name, verdict in results.verdicts.items() if not verdict.passed]


@pytest.mark.parametrize("name", FAULTS)
def test_each_check_catches_its_own_fault_and_only_a_gate_bars_the_fit(three, name):
    sound = without_faults(three)
    assert failed(sound) == sound.failed_gates == []

    spoilt = FAULTS[name](sound)

    assert failed(spoilt) == [name]
    assert spoilt.failed_gates == (
        [name] if name in ("adds_up", "convergence", "held_out", "placebos") else []
    )


def test_only_the_checks_that_apply_give_a_verdict():
    verdicts = made_up.path_table_results(["last_touch"]).verdicts
    assert list(verdicts) == ["adds_up", "data_quality", "limits"]


@pytest.mark.parametrize(("extra", "off"), [(0.009, []), (0.011, ["linear"]), (-0.011, ["linear"])])
def test_credit_may_miss_the_total_by_rounding_alone(extra, off):
    credit = pd.DataFrame(
        {"method": ["linear", "linear", "ipw"], "credit": [600, 400 + extra, None]}
    )
    verdict = checks.adds_up(credit, 1000)
    assert (verdict.passed, verdict.evidence["methods"]) == (not off, off)


@pytest.mark.parametrize(("misses", "passed"), [(3, True), (4, False)])
def test_of_twenty_intervals_three_may_miss_the_truth(misses, passed):
    # One miss is expected, with a standard deviation of about one.
    effects = pd.DataFrame({"truth": [9.0] * misses + [1.0] * (20 - misses)})
    verdict = checks.truth(effects.assign(mean=1, low=0, high=2, last_touch=3), "funnel")
    assert (verdict.passed, verdict.evidence["held"]) == (passed, 20 - misses)


@pytest.mark.parametrize(("divergences", "passed"), [(10, True), (11, False)])
def test_one_draw_in_a_hundred_may_diverge(three, divergences, passed):
    diagnostics = {"draws": 1000, "divergences": divergences}
    assert checks.convergence(three.funnel, diagnostics).passed is passed


@pytest.mark.parametrize(
    ("predicted", "observed", "passed"),
    [
        (1190, 1000, True),  # Beyond chance, but under a fifth.
        (1210, 1000, False),
        (25, 41, True),  # Chi-squared is 10.2, and chance exceeds 10.8 once in a thousand.
        (25, 42, False),
    ],
)
def test_a_prediction_fails_only_if_both_large_and_beyond_chance(predicted, observed, passed):
    rates = {"predicted": [predicted / 10_000], "observed": [observed / 10_000]}
    verdict = checks.held_out(pd.DataFrame({"users": 10_000, **rates}))
    assert (verdict.passed or verdict.minor) is passed


def test_chance_alone_seldom_fails_a_right_prediction():
    rng, predicted = np.random.default_rng(0), np.array([60, 25, 12, 5, 2])
    verdicts = [checks.held_out(groups(predicted, rng.poisson(predicted))) for _ in range(300)]
    assert sum(not verdict.passed for verdict in verdicts) <= 6
    assert sum(not (verdict.passed or verdict.minor) for verdict in verdicts) <= 2


def test_predictions_in_the_wrong_order_fail_though_their_total_is_right(three):
    backwards = with_benchmarks(
        three, "calibration", observed=lambda t: t["predicted"].values[::-1]
    )
    assert not backwards.verdicts["held_out"].passed


@pytest.mark.parametrize(
    ("rmse", "error", "passed"),
    [(0.1004, 0, True), (0.1006, 0, False), (0.102, 0.0009, True), (0.102, 0.0007, False)],
)
def test_a_benchmark_must_lead_by_more_than_chance_and_enough_to_matter(rmse, error, passed):
    fits = {"model": ["latent_class", "logit", "funnel"], "conversion_rmse": [0.2, 0.1, rmse]}
    verdict = checks.benchmarks(pd.DataFrame(fits).assign(rmse_gap_error=error))
    assert (verdict.passed, verdict.evidence["best"]) == (passed, "logit")


def test_a_clear_lead_is_not_hidden_by_a_larger_one_within_chance():
    fits = {"model": ["latent_class", "logit", "funnel"], "conversion_rmse": [0.09, 0.1, 0.11]}
    verdict = checks.benchmarks(pd.DataFrame(fits).assign(rmse_gap_error=[0.05, 0.001, 0]))
    assert (verdict.passed, verdict.evidence["best"]) == (False, "logit")


@pytest.mark.parametrize(("method", "overrules"), [("ipw", True), ("udda", False)])
def test_only_an_experiment_overrules_the_headline(three, method, overrules):
    credit = with_experiment(three, 100).credit.replace({"method": {"ipw": method}})
    verdict = replace(three, credit=credit).verdicts["agreement"]
    assert verdict.evidence["apart"] == {method: made_up.THREE}
    assert (verdict.passed, verdict.tested) == (not overrules, overrules)


@pytest.mark.parametrize(
    ("method", "passed", "tested"),
    [("ipw", True, False), ("udda", False, True), ("markov", False, True), (None, False, True)],
)
def test_without_the_funnel_only_an_experiment_is_free_of_limits(method, passed, tested):
    verdict = checks.limits(None, method)
    assert (verdict.passed, verdict.tested) == (passed, tested)
