"""The log posterior of a model on a weighted set of users, with its gradient and curvature."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from attribution_dag.funnel.model.lanes import WIDTH
from attribution_dag.funnel.model.layout import CONVERTED, VISITS
from attribution_dag.funnel.model.likelihood import log_likelihoods, weighted_likelihood
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steps import Stepper, Steps
from attribution_dag.funnel.model.wiring import chain, expand

# Where nobody returns, the likelihood would rather have endless unseen users, each all but inert.
LEAST_SEEN = 0.01
# An audience may be overstated. The share of it that is like the log's users has a Beta prior.
AUDIENCE_TRUST = 3.0
_NODES, _SHARES = special.roots_sh_legendre(4)


class Panel(NamedTuple):
    """Users with weights, and the silent users by region who go with them.

    With a known audience `silent` counts them. Otherwise it counts the users who stand for them.
    `unreached` counts the users whom no ad reached, and who are in the log because they acted.
    """

    users: np.ndarray
    weight: np.ndarray
    silent: np.ndarray = np.zeros(1)
    unreached: float | None = None


class Density:
    """Call it with parameters for the log posterior, up to a constant, and its gradient."""

    def __init__(self, model: Model, stepper: Stepper, panel: Panel) -> None:
        self.model, self.panel = model, panel
        self.steps = stepper.pack(panel.users)
        self.weight = self.steps.by_lane(panel.weight)
        regions = np.arange(len(panel.silent))
        self.silent = stepper.pack(-1 - regions) if panel.silent.any() else None
        self.counted = stepper.journeys.audience is not None
        self.conversions = self.steps.totals(self.steps.values[:, CONVERTED])
        if model.design.vocabulary.customers_only:  # The steps leave out first conversions.
            self.conversions += stepper.journeys.converted[panel.users]
        self.stays = float(self.conversions @ panel.weight) * model.design.vocabulary.repeat_buyers
        self.anchor: np.ndarray | None = None
        self._at_anchor = 0.0
        self.shift = np.zeros(model.size)
        """Moves a sample's mode to the whole log's."""

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = self.likelihood(theta - self.shift)
        offset = theta - self.shift - self.model.mean
        pull = self.model.precision @ offset
        return total - offset @ pull / 2, gradient - pull

    def anchor_at(self, theta: np.ndarray) -> None:
        """Measure the silent users' part from a point inside the posterior from now on."""
        if self.silent is not None:
            self.anchor = theta
            self._at_anchor = self._silence(self.silent, expand(theta, self.model.wiring))[0]

    @property
    def factorials(self) -> float:
        """The Poisson's constant, which the kernel leaves out."""
        by_step = special.gammaln(self.steps.values[:, VISITS] + 1.0)
        return float(self.steps.totals(by_step) @ self.panel.weight)

    def likelihood(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        model = self.model
        coefficients = expand(theta, model.wiring)
        total, slopes = weighted_likelihood(model, self.steps, coefficients, self.weight)
        # The kernel has the odds of leaving. Every conversion also brings a factor P(stay).
        leave = float(coefficients[model.layout.leave])
        total -= self.stays * np.log1p(leave)
        slopes[model.layout.leave] -= self.stays * leave / (1 + leave)
        if self.silent is not None:
            quiet, quiet_slopes = self._silence(self.silent, coefficients)
            if self.anchor is not None:
                quiet = self._at_anchor + self._silence_since(self.anchor, theta)
            quiet, weight = self._within_audience(quiet)
            slopes += weight * quiet_slopes
            total += quiet
        return total, chain(theta, model.wiring, coefficients, slopes)

    def by_user(self, theta: np.ndarray) -> np.ndarray:
        """Return each user's weighted log-likelihood, the silent users' shared among them."""
        coefficients, weight = self.model.coefficients(theta), self.panel.weight
        own = log_likelihoods(self.model, self.steps, coefficients)[0].astype(float)
        own = (own - self.conversions * np.log1p(coefficients[0, self.model.layout.leave])) * weight
        return own + (self.likelihood(theta)[0] - own.sum()) * weight / weight.sum()

    def information(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Estimate the curvature as the prior's plus the users' squared scores, in a few passes.

        Random signs make the square of a group's summed score an unbiased sum of their squares.
        """
        theta, model, steps = theta - self.shift, self.model, self.steps
        coefficients = expand(theta, model.wiring)
        blocks, wanted = len(steps.starts) - 1, 4 * model.size
        edges = np.unique(np.linspace(0, blocks, min(wanted, blocks) + 1).astype(int))
        passes = min(-(-wanted // (len(edges) - 1)), 32)
        scores = []
        for _ in range(passes):
            signs = rng.choice(np.array([-1, 1], np.float32), len(self.weight))
            weight = signs * np.sqrt(self.weight)
            for low, high in pairwise(edges):
                lanes = slice(low * WIDTH, high * WIDTH)
                group = steps._replace(
                    starts=steps.starts[low : high + 1], region=steps.region[lanes]
                )
                slopes = weighted_likelihood(model, group, coefficients, weight[lanes])[1]
                scores.append(chain(theta, model.wiring, coefficients, slopes))
        stacked = np.array(scores)
        stacked = stacked[np.isfinite(stacked).all(1)]  # One group's overflow must not spoil all.
        return stacked.T @ stacked / passes + model.precision.toarray()

    def _silence(self, silent: Steps, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the silent users' part of the log-likelihood, and its gradient by coefficient."""
        count = self.panel.silent
        quiet = log_likelihoods(self.model, silent, coefficients[None])[0].astype(float)
        if self.counted:
            total = count @ quiet
        else:  # Condition on being seen: divide by 1 - P(silent), kept smoothly above a floor.
            seen = -np.expm1(np.minimum(quiet, 0))
            floored = seen**8 + LEAST_SEEN**8
            total, count = -count @ np.log(floored) / 8, count * (1 - seen) * seen**7 / floored
        return total, weighted_likelihood(self.model, silent, coefficients, silent.by_lane(count))[
            1
        ]

    def _within_audience(self, quiet: float) -> tuple[float, float]:
        """Let part of a known audience be people who would never act. Also return the derivative.

        If a share f of the unreached act with chance p, S are silent and n acted, the part is
        S log(1 - f p) + (n + trust) log f, at its best f. While f is 1, that is `quiet` itself.
        Beyond, more silent users tell nothing more, so a vast audience cannot bend the fit.
        """
        if not self.counted or self.panel.unreached is None:
            return quiet, 1.0
        silent, acted = self.panel.silent.sum(), self.panel.unreached + AUDIENCE_TRUST
        chance, seen = -np.expm1(quiet / silent), acted / (silent + acted)
        if not chance > seen:
            return quiet, 1.0
        total = silent * np.log1p(-seen) + acted * np.log(seen / chance)
        return total, acted * (1 - chance) / (chance * silent)

    def _silence_since(self, anchor: np.ndarray, theta: np.ndarray) -> float:
        """Integrate the silent users' gradient, which keeps its precision, from the anchor.

        Their likelihood itself is millions of times float32's rounding, and that noise would pass
        for the sampler's own error.
        """
        assert self.silent is not None
        away, wiring, slopes = theta - anchor, self.model.wiring, []
        for point in anchor + _NODES[:, None] * away:
            coefficients = expand(point, wiring)
            slopes.append(
                chain(point, wiring, coefficients, self._silence(self.silent, coefficients)[1])
            )
        return _SHARES @ slopes @ away
