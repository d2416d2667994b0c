"""The funnel's answers: credit and incremental conversions, response curves and stages."""

from copy import deepcopy

import numpy as np
import pandas as pd

from attribution_dag.estimate import Estimate
from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.data.randomised import holdout_strength, lift_test_strength
from attribution_dag.funnel.effects.ad_credit import ad_credit
from attribution_dag.funnel.effects.caveats import caveats
from attribution_dag.funnel.effects.credit import credit_tables
from attribution_dag.funnel.effects.doubts import draw_doubts
from attribution_dag.funnel.effects.incremental import joint_draws
from attribution_dag.funnel.effects.lift_tests import observations, scopes
from attribution_dag.funnel.effects.response import response_curves
from attribution_dag.funnel.effects.side_by_side import lift_test_table
from attribution_dag.funnel.effects.stages import (
    on_their_way,
    stage_table,
    starting_shares,
    take_census,
)
from attribution_dag.funnel.effects.tables import per_user, stage_tables
from attribution_dag.funnel.fit.posterior import Posterior
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.funnel.results import FunnelResults
from attribution_dag.parallel import Mapper, on_threads, one_blas_thread
from attribution_dag.settings import Settings


@one_blas_thread
def attribute_funnel(
    journeys: Journeys, posterior: Posterior, settings: Settings, mapper: Mapper = on_threads
) -> FunnelResults:
    """Turn a posterior into everything that the outputs show."""
    design, users = posterior.design, len(journeys.users)
    model, stepper = Model(design), stepper_for(journeys, design)
    few = posterior.thinned(np.clip(200_000 // users, 4, 20))
    census = take_census(stepper, model, few, mapper)
    # Each part has its own stream, so that a setting for one leaves the others' draws alone.
    for_doubts, for_errors, for_touches, for_tests = np.random.default_rng(
        [settings.seed, 7]
    ).spawn(4)
    doubts = draw_doubts(journeys, design.clock.background, census.arrivals, settings, for_doubts)
    tests, lost = scopes(stepper, model, posterior, settings, mapper), posterior.switched_off
    observed, channels, lift_tests = observations(tests), journeys.vocabulary.channels, None
    joint = joint_draws(lost, doubts, observed, journeys.totals, deepcopy(for_errors))
    if tests:
        untested = joint_draws(lost, doubts, {}, journeys.totals, for_errors)
        lift_tests = lift_test_table(tests, channels, untested, joint, for_tests)
    strength = holdout_strength(journeys) + lift_test_strength(
        journeys, {c: test.error for c, test in observed.items()}
    )

    draws = posterior.draws.reshape(-1, model.size)
    affordable = np.clip(600_000 // journeys.moments.converts.sum(), 40, 200)
    rows = np.linspace(0, len(draws) - 1, min(affordable, len(draws))).astype(int)
    ads = ad_credit(stepper, model, draws[rows], mapper)
    credit = credit_tables(journeys, ads, rows, joint, for_touches)
    total, total_value = (Estimate(*map(float, Estimate.of_draws(each))) for each in joint.total.T)
    dates = pd.Timestamp(journeys.origin) + pd.to_timedelta(stepper.dates(), "D").round("h")
    over_time = stage_table(census.over_time.mean(0) / users, census.converted / users, design)
    at_the_end = stage_table(census.users, journeys.converted, design)
    tables = stage_tables(stepper, posterior)
    # Chains that disagree on what the stages are give no range for the users in them.
    ranged = tables is not None and design.stages > 1 and not design.vocabulary.customers_only
    return FunnelResults(
        stages=design.stage_names,
        credit=credit.channels,
        ad_types=credit.ad_types,
        touches=credit.touches,
        users=pd.concat([journeys.users, at_the_end], axis=1),
        over_time=pd.concat([pd.DataFrame({"date": dates}), over_time], axis=1),
        per_user=per_user(journeys),
        total=total,
        total_value=None if journeys.conversion_value is None else total_value,
        response=response_curves(stepper, model, draws, rows[::2], joint, mapper),
        tables=tables,
        caveats=caveats(journeys, observed, doubts.real.mean(0)),
        sampled=_how_sampled(posterior.sampled_users, users),
        starting=starting_shares(model, posterior.thinned(400)) if ranged else None,
        on_their_way=(
            on_their_way(stepper, model, census, posterior.thinned(100)) if ranged else None
        ),
        support=pd.DataFrame(
            {"channel": channels, "reached": doubts.reached, "strength": strength}
        ),
        lift_tests=lift_tests,
    )


def _how_sampled(sampled: int | None, users: int) -> str | None:
    if not sampled:
        return None
    return (
        f"The sampler saw a weighted sample of {sampled:,} of the {users:,} users, "
        "favouring those who visited or converted, and centred on the best fit to all of them. "
        "Credit counts every conversion."
    )
