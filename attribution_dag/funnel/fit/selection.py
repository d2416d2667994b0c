"""Choose the number of states, by how well each candidate predicts the held-out users."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from attribution_dag.funnel.fit.candidates import Candidate

# More states than this cost several times as much to sample, and mostly absorb differences between
# users. So they count as the best only with a lead of this many standard errors.
USUAL_STATES, CLEAR_LEAD = 4, 4.0
# What a state must add to the log marginal density. One that adds less has several modes, in which
# the chains seldom agree.
STATE_COST = 10.0


@dataclass(frozen=True)
class Selection:
    """The chosen candidate, and those to fall back on in turn, which are never rejected ones."""

    chosen: Candidate
    fallbacks: list[Candidate]
    table: pd.DataFrame

    @property
    def states(self) -> int:
        return self.chosen.states


def select_states(candidates: list[Candidate]) -> Selection:
    """Reject the counts over two paired standard errors behind the best on held-out users.

    Those users are too few to rank the rest, so the training users' marginal density does, which
    charges for each parameter. A single stage has no funnel to carry an ad's effect, so it comes
    last unless it is the best.
    """
    candidates = sorted(candidates, key=lambda candidate: candidate.states)
    best = _best(candidates)
    gaps = np.array([best.held_out - candidate.held_out for candidate in candidates])
    errors = gaps.std(1) * np.sqrt(gaps.shape[1])

    def rank(place: int) -> tuple[bool, bool, float]:
        own = candidates[place]
        density = own.measures["log_marginal_density"]
        no_funnel = own.states == 2 and own is not best
        return no_funnel, own.states > USUAL_STATES, STATE_COST * own.states - density

    chosen, *others = sorted(np.flatnonzero(gaps.sum(1) <= 2 * errors).tolist(), key=rank)
    table = pd.DataFrame([{"states": c.states, **c.measures} for c in candidates])
    table = table.assign(standard_error=errors, chosen=table.index == chosen)
    return Selection(candidates[chosen], [candidates[place] for place in others], table)


def _best(candidates: list[Candidate]) -> Candidate:
    """The candidates are in order of their state counts."""
    best = candidates[0]
    for larger in candidates[1:]:
        lead = larger.held_out - best.held_out
        needed = CLEAR_LEAD * (larger.states > USUAL_STATES) * lead.std() * np.sqrt(len(lead))
        best = larger if lead.sum() > needed else best
    return best
