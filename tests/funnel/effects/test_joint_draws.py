"""The joint draws of made-up posteriors, whose answers are known."""

import numpy as np
import pytest

from attribution_dag.estimate import Z95, Estimate
from attribution_dag.funnel.effects.doubts import Doubts
from attribution_dag.funnel.effects.incremental import joint_draws
from attribution_dag.funnel.effects.lift_tests import Observation
from attribution_dag.funnel.model.counterfactual import SwitchedOff

WORTH = np.array([1.0, 50.0])


def joint(tests):
    """Two channels of 100 and 60 with errors of 10 + 5. A fifth of their sum is overlap."""
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(2, 2000))
    rows = [[100], [60]] + 10 * (normal - normal.mean(1, keepdims=True))
    rows = np.vstack([rows, 0.8 * rows.sum(0)])[..., None] * WORTH
    lost = SwitchedOff(np.stack([rows, rows]), np.tile((5 * WORTH) ** 2, (2, 3, 1)))
    observed = {c: Observation(*test, lost.by_channel[:, c]) for c, test in tests.items()}
    doubts = Doubts(*np.ones((2, 4000, 2)), reached=np.full(2, 500), misfit=np.zeros(2))
    return joint_draws(lost, doubts, observed, 1000 * WORTH, rng)


def test_the_two_standard_errors_add():
    found = Estimate.of_draws(joint({}).channels[:, 0])
    assert found.mean == pytest.approx(100 * WORTH, rel=0.003)
    assert found.high - found.low == pytest.approx(2 * Z95 * 15 * WORTH, rel=0.07)


def test_with_every_channel_tested_the_total_is_known():
    total = joint({0: (300, 1), 1: (20, 1)}).total / WORTH
    assert total.mean(0) == pytest.approx(0.8 * 320, abs=0.3)
    assert total.std(0) == pytest.approx(0.8 * np.sqrt(2), rel=0.05)


def costly(draws, slope, rest):
    """Extend a result that is `slope` times its channel's effect, plus `rest`."""
    rows = np.arange(0, 2000, 50)
    results = slope * draws.lost.draws[:, :2, rows] + rest * WORTH
    return draws.extended(results, rows, np.arange(2), np.ones(2))


def test_a_costly_result_follows_its_channel_by_its_own_slope():
    draws = joint({0: (300, 1)})
    np.testing.assert_allclose(costly(draws, 0.6, 0), 0.6 * draws.channels, atol=1e-6)


def test_a_lift_test_scales_even_a_result_that_the_posterior_holds_steady():
    assert costly(joint({}), 0, 40)[:, 0, 0].mean() == pytest.approx(40, abs=0.5)
    # The test leaves a fifth of the effect. Resampling takes up some of that, and moves nothing.
    assert costly(joint({0: (20, 1)}), 0, 40)[:, 0, 0].mean() < 16
