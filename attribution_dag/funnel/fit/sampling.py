"""The MCMC fit on all users, and the gate that it must pass."""

from collections.abc import Callable
from functools import partial
from itertools import compress, count

import numpy as np

from attribution_dag.errors import NotConverged
from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.fit import convergence
from attribution_dag.funnel.fit.candidates import Candidate
from attribution_dag.funnel.fit.chains import (
    SPACING,
    Round,
    Trace,
    astray,
    outvoted,
    reshape,
    run_round,
    scattered,
)
from attribution_dag.funnel.fit.failures import FitFailed, guarded, require_finite
from attribution_dag.funnel.fit.modes import laplace
from attribution_dag.funnel.fit.posterior import Posterior
from attribution_dag.funnel.fit.selection import Selection
from attribution_dag.funnel.fit.subsample import whole_log_density
from attribution_dag.funnel.model.counterfactual import SwitchedOff, switch_off
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.funnel.model.steps import Stepper
from attribution_dag.parallel import Mapper, on_threads, one_blas_thread
from attribution_dag.settings import Settings

Progress = Callable[[int, int], None]

PILOT, SETTLE = 40, 12  # Draws of each chain that shape the axes, and that tune a round's step.
FAIR_ROUNDS, MOST_ROUNDS, MOST_RESTARTS = 4, 8, 3


@one_blas_thread
def sample_posterior(
    journeys: Journeys,
    selection: Selection,
    settings: Settings,
    mapper: Mapper = on_threads,
    progress: Progress | None = None,
) -> Posterior:
    """Sample the chosen model. Failing that, sample others that the held-out users accept."""
    candidates = [selection.chosen, *selection.fallbacks]
    for candidate in candidates:
        last = candidate is candidates[-1]
        try:
            posterior = _sample(journeys, candidate, last, settings, mapper, progress)
        except FitFailed:
            why = "its sampler broke down numerically"
            continue
        r_hat, effective = posterior.diagnostics["r_hat"], posterior.diagnostics["effective_draws"]
        if convergence.passes(r_hat, effective):
            return posterior
        why = (
            f"its channel results have R-hat {r_hat:.3f} and {effective:.0f} effective draws, and "
            f"need at most {convergence.R_HAT} and at least {convergence.EFFECTIVE_DRAWS}"
        )
    raise NotConverged(
        f"The funnel did not converge: {why}. Raise funnel.draws, or try fewer funnel.states."
    )


@guarded
def sample_briefly(
    stepper: Stepper, model: Model, start: np.ndarray, draws: int, seed: int, mapper: Mapper
) -> np.ndarray:
    """Return the draws of two short chains around the mode nearest to `start`, with no gate."""
    density, mode = whole_log_density(stepper, model, start, seed, mapper)
    rng = np.random.default_rng([seed, 2])
    axes = laplace(density, mode, rng, mapper)[1]
    rounds = [
        Round(scattered(density, mode, axes, rng), axes, SETTLE, draws, int(rng.integers(2**31)))
        for _ in range(2)
    ]
    traces = mapper(partial(run_round, density, None), rounds)
    kept = np.vstack([trace.draws for trace in compress(traces, ~astray(traces))])
    require_finite(kept)
    return kept


@guarded
def _sample(
    journeys: Journeys,
    candidate: Candidate,
    last_resort: bool,
    settings: Settings,
    mapper: Mapper,
    progress: Progress | None,
) -> Posterior:
    model, stepper = Model(candidate.design), stepper_for(journeys, candidate.design)
    density, mode = whole_log_density(stepper, model, candidate.mode, settings.seed, mapper)
    rng, chains = np.random.default_rng([settings.seed, 2]), settings.funnel.chains
    axes = laplace(density, mode, rng, mapper)[1]
    ticks, planned = count(1), chains * (2 * SETTLE + PILOT + settings.funnel.draws)

    def run(starts: list[np.ndarray], draws: int, spacing: float) -> list[Trace]:
        require_finite(axes)
        tick = (lambda: progress(next(ticks), planned)) if progress else None
        rounds = [
            Round(at, axes, SETTLE, draws, int(rng.integers(2**31)), spacing) for at in starts
        ]
        return mapper(partial(run_round, density, tick), rounds)

    traces = run([scattered(density, mode, axes, rng) for _ in range(chains)], PILOT, SPACING)
    kept: list[Trace] = []
    losses: list[SwitchedOff] = []
    restarts, stray, length = 0, astray(traces), settings.funnel.draws
    for done in range(MOST_ROUNDS):
        traces = list(compress(traces, ~stray))
        draws, slopes = np.vstack([t.draws for t in traces]), np.vstack([t.slopes for t in traces])
        require_finite(draws, slopes)
        axes = reshape(axes, draws, slopes)
        starts = [trace.draws[-1] for trace in traces]
        if stray.any():  # Each goes on from a draw of the others, and all so far was warm-up.
            starts += list(rng.choice(draws, stray.sum()))
            restarts, kept, losses = restarts + 1, [], []
        # Later rounds take their draws further apart, for a posterior that is slow to cross.
        traces = run(starts, length, SPACING * 2 ** min(len(kept) // 2, 2))
        kept.append(Trace(*map(np.stack, zip(*traces, strict=True))))
        losses.append(switch_off(stepper, model, kept[-1].draws.reshape(-1, model.size), mapper))
        lost = _joined(losses, chains)
        results = _distinct(
            lost.by_channel.reshape(2 * len(journeys.vocabulary.channels), chains, -1)
        )
        r_hat, effective = convergence.worst(results)
        if convergence.passes(r_hat, effective) or done == MOST_ROUNDS - 1:
            break
        stray, rounds = astray(traces), len(kept)
        if r_hat > 1.1 and not stray.any():
            stray = outvoted(results, kept[-1].heights)
        # Later rounds cost the most, so another model is tried if this pace would need them.
        slow = rounds > 1 and effective * FAIR_ROUNDS / rounds < convergence.EFFECTIVE_DRAWS
        hopeless = restarts == MOST_RESTARTS if stray.any() else slow and not last_resort
        if hopeless or np.isnan(r_hat):
            break
        # A near miss is mostly chance, and half a round usually settles it.
        nearly = r_hat < 1.02 and 1.5 * effective > convergence.EFFECTIVE_DRAWS and not stray.any()
        length = settings.funnel.draws // (2 if nearly else 1)
        planned += chains * (SETTLE + length)
    trace = Trace(*(np.concatenate(arrays, 1) for arrays in zip(*kept, strict=True)))
    measured = {
        "r_hat": r_hat,
        "effective_draws": effective,
        "divergences": trace.divergent.sum(),
        "raftery_lewis_draws": np.max([convergence.raftery_lewis(result) for result in results]),
        "draws": trace.divergent.size,
        "chains": chains,
        "restarts": restarts,
        "leapfrogs_per_draw": trace.gradients.mean(),
        "states": candidate.states,
    }
    sampled = len(density.panel.users)
    return Posterior(
        candidate.design,
        trace.draws,
        trace.divergent,
        lost,
        {name: float(value) for name, value in measured.items()},
        sampled if sampled < len(journeys.users) else None,
    )


def _joined(rounds: list[SwitchedOff], chains: int) -> SwitchedOff:
    """Put the rounds' draws together, one whole chain after another."""
    bounds, rows, _, measures = rounds[0].draws.shape
    by_chain = [each.draws.reshape(bounds, rows, chains, -1, measures) for each in rounds]
    draws = np.concatenate(by_chain, 3).reshape(bounds, rows, -1, measures)
    return SwitchedOff(draws, np.mean([each.variance for each in rounds], 0))


def _distinct(results: np.ndarray) -> np.ndarray:
    """Return each (chain, draw) result once. One that touched no converter is exactly zero."""
    touched = results[np.any(results != 0, axis=(1, 2))]
    return np.unique(touched, axis=0) if len(touched) else np.full((1, *results.shape[1:]), np.nan)
