"""The Markov removal effect, by linear solve rather than simulation."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lgmres

from attribution_dag import ragged
from attribution_dag.errors import Unsupported
from attribution_dag.paths.touches import Touches

DENSE_STATES = 3_000
MAX_STATES_BY_CHANNELS = 200_000_000


def markov_credit(touches: Touches, order: int) -> np.ndarray:
    """Share conversions and value in proportion to removal effects, shape (channels, 2)."""
    touched = touches.length > 0
    outcomes = np.column_stack([touches.conversions, touches.value])[touched]
    weight = (touches.conversions + touches.nulls)[touched]
    length = touches.length[touched]
    if not outcomes.any():
        return np.zeros((len(touches.channels), 2))

    state = _states(touches.channel, length, order)
    states = int(state.max()) + 1
    if order > 1 and states * len(touches.channels) > MAX_STATES_BY_CHANNELS:
        raise Unsupported(
            f"A chain of order {order} has {states:,} states here, too many to solve for each of "
            f"{len(touches.channels):,} channels. Lower paths.markov_order."
        )
    channel = np.zeros(states, int)
    channel[state] = touches.channel

    first, last = ragged.starts(length), np.cumsum(length) - 1
    moves = state != np.roll(state, -1)  # Staying put changes nobody's fate.
    moves[last] = False
    flows = sparse.coo_array(
        (np.repeat(weight, length)[moves], (state[moves], state[1:][moves[:-1]])), (states, states)
    ).tocsr()
    leaving = flows.sum(axis=1) + ragged.sums(state[last], weight, states)
    per_visit = ragged.ratio(np.ones(states), leaving)
    step = sparse.diags_array(per_visit) @ flows
    reward = np.column_stack([ragged.sums(state[last], o, states) * per_visit for o in outcomes.T])
    start = ragged.sums(state[first], weight, states)

    solve = _by_inverse if order == 1 or states <= DENSE_STATES else _by_iteration
    lost = solve(step, start, reward, [channel == c for c in range(len(touches.channels))])
    if (outcomes[:, 1] < 0).any():  # Refunds can cancel removal effects, so value follows count.
        lost[:, 1] = lost[:, 0]
    return ragged.ratio(lost, lost.sum(axis=0)) * outcomes.sum(axis=0)


def _states(channel: np.ndarray, length: np.ndarray, order: int) -> np.ndarray:
    """Number each touch by the last `order` channels of its journey."""
    state = channel
    for back in range(1, order):
        earlier = np.where(ragged.positions(length) >= back, np.roll(channel, back) + 1, 0)
        state = pd.factorize(state.astype(np.int64) * (channel.max() + 2) + earlier)[0]
    return state


def _by_inverse(
    step: sparse.csr_array, start: np.ndarray, reward: np.ndarray, removals: list[np.ndarray]
) -> np.ndarray:
    """Return what each removal loses, from one inverse.

    With N = (I - step)⁻¹, the journeys h that first enter the removed states S at each of them
    satisfy h N[S, S] = (start N)[S], and they lose h (N reward)[S].
    """
    visits = np.linalg.inv(np.eye(len(start)) - step.toarray())
    reached, worth = start @ visits, visits @ reward
    return np.array(
        [reached[s] @ np.linalg.solve(visits[np.ix_(s, s)], worth[s]) for s in removals]
    )


def _by_iteration(
    step: sparse.csr_array, start: np.ndarray, reward: np.ndarray, removals: list[np.ndarray]
) -> np.ndarray:
    """Return what each removal loses, from one sparse solve each, to rounding error."""
    identity = sparse.eye_array(len(start), format="csr")

    def kept(removed: np.ndarray) -> np.ndarray:
        system = identity - sparse.diags_array(1.0 * ~removed) @ step.T
        visits, failed = lgmres(system, start * ~removed, rtol=1e-13, atol=0)
        if failed:
            raise Unsupported(
                "The chain could not be solved. Shorten the journeys with paths.lookback_days, or "
                "lower paths.markov_order if it is above 1."
            )
        return visits @ reward

    return kept(np.zeros(len(start), bool)) - np.array([kept(removed) for removed in removals])
