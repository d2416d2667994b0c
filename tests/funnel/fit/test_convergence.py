"""The sampler's rounds, its diagnostics, and the gate that a fit must pass."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from attribution_dag.errors import NotConverged
from attribution_dag.funnel.fit import sampling
from attribution_dag.funnel.fit.chains import (
    Round,
    Trace,
    astray,
    outvoted,
    reshape,
    run_round,
    scattered,
)
from attribution_dag.funnel.fit.convergence import passes, raftery_lewis, worst
from attribution_dag.funnel.fit.sampling import sample_posterior
from attribution_dag.funnel.fit.selection import select_states
from attribution_dag.parallel import on_threads
from attribution_dag.settings import Settings


def independent(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_raftery_lewis_of_independent_draws_is_the_published_3746():
    assert raftery_lewis(independent(4, 50_000), accuracy=0.005) == pytest.approx(3746, rel=0.03)


def test_raftery_lewis_gives_the_length_that_pins_a_sticky_chains_quantile():
    # Each draw repeats the last with chance 0.8, so being below a quantile is a Markov chain.
    rng, length = np.random.default_rng(0), 400_000
    fresh = np.maximum.accumulate(np.arange(length) * (rng.random(length) < 0.2))
    chain = rng.random(length)[fresh]
    needed = int(raftery_lewis(chain[None], quantile=0.2, accuracy=0.05))
    assert needed == pytest.approx(0.2 * 0.8 * (1.96 / 0.05) ** 2 * 1.8 / 0.2, rel=0.05)
    below = (chain[: length // needed * needed] < 0.2).reshape(-1, needed).mean(1)
    assert np.mean(np.abs(below - 0.2) < 0.05) == pytest.approx(0.95, abs=0.04)


def test_the_gate_passes_good_chains_only():
    good = independent(3, 4, 500)
    assert passes(*worst(good))
    assert not passes(*worst(good[:, :, :80]))
    assert not passes(*worst(signal.lfilter([1], [1, -0.9], good)))
    for spoil in (good[1, 0] + 0.6, good[1, 0] * 3, np.nan, np.inf):
        draws = good.copy()
        draws[1, 0] = spoil
        assert not passes(*worst(draws))
    good[1] = 7
    assert not passes(*worst(good))


@pytest.mark.parametrize("measured", [(np.nan, 1000), (1.0, np.nan), (1.011, 1000), (1.0, 399)])
def test_the_gate_fails_what_is_undefined_or_just_short(measured):
    assert not passes(*measured)


def test_a_fit_that_fails_the_gate_gives_no_posterior(fitted):
    with pytest.raises(NotConverged, match=r"R-hat.*funnel\.draws"):
        settings = Settings(funnel={"chains": 2, "draws": 10})
        sample_posterior(fitted.journeys, fitted.selection, settings, on_threads)


def test_a_converged_fit_reports_what_its_draws_show(fitted):
    measured, tree = fitted.posterior.diagnostics, fitted.posterior.to_datatree()
    lost = (
        tree["posterior"]["incremental"].transpose("click_bound", "channel", "chain", "draw").values
    )
    r_hat, effective = worst(lost.reshape(-1, *lost.shape[2:]))
    assert (measured["r_hat"], measured["effective_draws"]) == pytest.approx((r_hat, effective))
    assert r_hat <= 1.01 and effective >= 400
    assert measured["draws"] == lost[0, 0].size
    assert len(np.unique(lost[0, 0, :, 0])) == measured["chains"]


def test_rounds_learn_the_shape_of_a_normal_and_sample_it():
    root = np.tril(independent(5, 5)) * 0.5 + np.diag([3, 1, 2, 1, 4])
    precision = np.linalg.inv(root @ root.T)

    def density(theta):
        return -theta @ precision @ theta / 2, -precision @ theta

    pilot = run_round(density, None, Round(np.ones(5), np.eye(5), 25, 300, seed=1))
    np.testing.assert_allclose(pilot.slopes, -pilot.draws @ precision, atol=1e-9)
    axes = reshape(np.eye(5), pilot.draws, pilot.slopes)
    assert np.linalg.cond(np.linalg.solve(root, axes)) < np.linalg.cond(root) / 2
    draws = run_round(density, None, Round(pilot.draws[-1], axes, 25, 2000, seed=2)).draws
    white = np.linalg.solve(root, draws.T)
    np.testing.assert_allclose(white @ white.T / len(draws), np.eye(5), atol=0.15)


def rivals(fitted, *gains):
    """Return candidates of 2, 3... states, given their gains on held-out users.

    The paired standard error between the first and any other is 10.
    """
    small, noise = fitted.selection.chosen, independent(100)
    noise = (noise - noise.mean()) / noise.std()
    return [
        replace(
            small,
            design=replace(small.design, stages=place + 1),
            held_out=noise * (50 + (place > 0) + place * 1e-9) + held_out / 100,
        )
        for place, held_out in enumerate(gains)
    ]


@pytest.mark.parametrize(
    ("gain", "states", "fallbacks"),
    [
        pytest.param(15, 3, [2], id="both are accepted, and one stage is no funnel"),
        pytest.param(-15, 2, [3], id="both are accepted, and one stage is the best"),
        pytest.param(25, 3, [], id="the smaller is rejected"),
        pytest.param(-25, 2, [], id="the larger is rejected"),
    ],
)
def test_only_counts_that_held_out_users_accept_are_chosen(fitted, gain, states, fallbacks):
    selection = select_states(rivals(fitted, 0, gain)[::-1])
    assert selection.states == states
    assert [candidate.states for candidate in selection.fallbacks] == fallbacks
    assert sorted(selection.table["standard_error"]) == pytest.approx([0, 10])


@pytest.mark.parametrize(
    ("held_out", "marginal", "states"), [(15, 9, 3), (-15, 11, 4), (-25, 99, 3)]
)
def test_the_marginal_density_ranks_the_accepted_funnels(fitted, held_out, marginal, states):
    first, second, four = rivals(fitted, 0, 0, held_out)
    density = four.measures["log_marginal_density"] + marginal
    four = replace(four, measures=four.measures | {"log_marginal_density": density})
    assert select_states([replace(first, design=second.design), four]).states == states


@pytest.mark.parametrize(("gain", "states"), [(35, 2), (45, 5)])
def test_five_states_need_a_clear_lead(fitted, gain, states):
    two, *_, five = rivals(fitted, 0, 0, 0, gain)
    assert select_states([two, five]).states == states


def test_a_rejected_count_is_never_published(fitted, monkeypatch):
    tried, converging = [], {2, 4}

    def sample(journeys, candidate, last_resort, *_):
        tried.append((candidate.states, last_resort))
        stuck = replace(fitted.posterior, diagnostics={"r_hat": 1.2, "effective_draws": 20})
        return fitted.posterior if candidate.states in converging else stuck

    monkeypatch.setattr(sampling, "_sample", sample)
    selection = select_states(rivals(fitted, 0, 30, 30))
    assert sample_posterior(fitted.journeys, selection, Settings()) is fitted.posterior
    assert tried == [(3, False), (4, True)]
    converging.remove(4)
    with pytest.raises(NotConverged):
        sample_posterior(fitted.journeys, selection, Settings())


def test_only_chains_that_are_stuck_or_far_below_the_best_are_astray():
    heights = independent(4, 200) * 10 + [[0], [-5], [-40], [0]]
    heights[3] = 50
    traces = [Trace(None, None, None, None, chain) for chain in heights]
    assert astray(traces).tolist() == [False, False, True, True]


def test_the_mode_with_most_chains_or_else_the_highest_outvotes_the_others():
    results, heights = independent(3, 4, 200), np.arange(4.0)[:, None]
    assert not outvoted(results, heights).any()
    results[1, 3] += 2
    assert outvoted(results, heights).tolist() == [False, False, False, True]
    results[1, 2] += 2
    assert outvoted(results, heights).tolist() == [True, True, False, False]


def test_a_chain_that_sticks_is_restarted_from_the_others(fitted, monkeypatch):
    trap = []

    def sticky(density, tick, task):
        trap.append(task.start)
        trace = run_round(density, tick, task)
        if np.array_equal(task.start, trap[0]):
            return trace._replace(
                draws=np.tile(task.start, (task.draws, 1)), heights=trace.heights * 0
            )
        return trace

    monkeypatch.setattr(sampling, "run_round", sticky)
    posterior = sample_posterior(fitted.journeys, fitted.selection, Settings())
    assert posterior.diagnostics["r_hat"] <= 1.01
    assert len(posterior.draws) == 4 and (posterior.draws.std(1) > 0).all()


def test_a_chain_never_starts_where_the_density_overflows():
    def density(theta):
        return np.log(1 - theta @ theta), -2 * theta / (1 - theta @ theta)

    for rng in np.random.default_rng(0).spawn(20):
        assert 0 < np.linalg.norm(scattered(density, np.zeros(3), 50 * np.eye(3), rng)) < 1
