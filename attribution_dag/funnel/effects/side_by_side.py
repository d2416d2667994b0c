"""Each lift test beside what the log alone says of its dates and users, and what both say."""

import numpy as np
import pandas as pd

from attribution_dag.estimate import Estimate
from attribution_dag.funnel.effects.conditioning import spread_normals
from attribution_dag.funnel.effects.incremental import JointDraws
from attribution_dag.funnel.effects.lift_tests import Scope


def lift_test_table(
    tests: list[Scope],
    channels: list[str],
    untested: JointDraws,
    joint: JointDraws,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return `FunnelResults.lift_tests`. `untested` are the joint draws without any lift test."""
    normal, rows = spread_normals(rng, joint.source.shape), []
    for scope in tests:
        test, days = scope.test, scope.exposure.sum()
        # Some days have a chance of their own in who converted, and the test measures that too.
        own = test.share**2 * scope.chance * days * max(1 - days, 0)
        trust, result = own / (own + scope.error**2), joint.within(scope)
        draws = {
            "log": untested.within(scope) + np.sqrt(own) * normal,
            "result": result + trust * (test.lift - result) + np.sqrt(trust) * scope.error * normal,
        }
        row = test.model_dump() | {"channel": channels[scope.channel]}
        for name, each in draws.items():
            row |= zip([name, f"{name}_low", f"{name}_high"], Estimate.of_draws(each), strict=True)
        rows.append(row)
    table = pd.DataFrame(rows).astype({"start": "str", "end": "str"})
    return table.sort_values(["channel", "start"], na_position="first", ignore_index=True)
