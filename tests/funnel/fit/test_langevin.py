"""The sampler against densities whose moments are known."""

import numpy as np
import pytest
from scipy import special

from attribution_dag.funnel.fit.chains import Round, run_round


def sample(density, size, draws=1500):
    return run_round(density, None, Round(np.zeros(size), np.eye(size), 20, draws, seed=0))


def test_a_normal_has_no_bias_even_along_its_narrow_axes():
    spreads = np.repeat([1, 0.25], 20)
    trace = sample(lambda x: (-np.sum((x / spreads) ** 2) / 2, -x / spreads**2), 40)
    variances = np.mean((trace.draws / spreads).reshape(-1, 2, 20) ** 2, (0, 2))
    np.testing.assert_allclose(variances, 1, atol=0.04)
    assert not trace.divergent.any()


def test_the_bias_on_the_logarithm_of_a_rate_seen_twice_is_small():
    draws = sample(lambda x: (np.sum(2 * x - np.exp(x)), 2 - np.exp(x)), 100).draws
    spread = np.sqrt(special.polygamma(1, 2))
    assert draws.mean() == pytest.approx(special.digamma(2), abs=0.03 * spread)
    assert draws.std() == pytest.approx(spread, rel=0.03)


def test_a_stiff_density_gets_a_shorter_step():
    easy, stiff = (sample(lambda x, k=k: (-k * x @ x / 2, -k * x), 30, draws=200) for k in (1, 100))
    assert stiff.gradients.mean() > 4 * easy.gradients.mean()
    assert stiff.draws.std() == pytest.approx(0.1, rel=0.05)


def test_a_wall_is_never_crossed_and_is_reported():
    trace = sample(lambda x: (-x @ x / 2 if x[0] < 0.5 else np.nan, -x), 3, draws=300)
    assert trace.draws[:, 0].max() < 0.5
    assert trace.divergent.mean() > 0.1
    assert trace.draws[:, 1:].std() == pytest.approx(1, rel=0.15)
