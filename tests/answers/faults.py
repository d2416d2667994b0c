"""For each check, a way to spoil sound results that only that check should notice."""

from dataclasses import replace

import numpy as np
import pandas as pd

from attribution_dag.funnel.results import Caveat
from attribution_dag.inputs.quality import Finding


def without_faults(results):
    funnel, quality = replace(results.funnel, caveats=[]), replace(results.quality, findings=[])
    return replace(results, funnel=funnel, quality=quality, previous=results.credit)


def with_benchmarks(results, part, **columns):
    changed = getattr(results.benchmarks, part).assign(**columns)
    return replace(results, benchmarks=replace(results.benchmarks, **{part: changed}))


def groups(predicted, observed):
    """Return the calibration table of held-out groups with these conversions."""
    rates = {"predicted": np.divide(predicted, 1000), "observed": np.divide(observed, 1000)}
    return pd.DataFrame({"users": 1000, **rates})


def with_experiment(results, shift):
    rows = results.headline.reset_index().assign(method="ipw", credit=np.nan)
    rows[["incremental", "incremental_low", "incremental_high"]] += shift
    return replace(results, credit=pd.concat([results.credit, rows], ignore_index=True))


FAULTS = {
    "adds_up": lambda r: replace(r, credit=r.credit.assign(credit=r.credit["credit"] * 1.01)),
    "truth": lambda r: replace(r, truth=r.truth.assign(incremental=400.0)),
    "convergence": lambda r: replace(
        r, summary={**r.summary, "diagnostics": {**r.summary["diagnostics"], "divergences": 30}}
    ),
    "held_out": lambda r: with_benchmarks(
        r, "calibration", observed=lambda t: t["predicted"] * 1.6
    ),
    "benchmarks": lambda r: with_benchmarks(r, "table", conversion_rmse=[0.08, 0.1, 0.1, 0.1]),
    "state_count": lambda r: replace(r, summary={**r.summary, "states": 3}),
    "agreement": lambda r: with_experiment(r, 100),
    "data_quality": lambda r: replace(
        r, quality=replace(r.quality, findings=[Finding("bots", "warning", "Bots.", "Drop them.")])
    ),
    "limits": lambda r: replace(
        r, funnel=replace(r.funnel, caveats=[Caveat(["search"], "Unclear.", "Test it.")])
    ),
    "stability": lambda r: replace(r, previous=r.credit.assign(credit=r.credit["credit"] * 2)),
}
