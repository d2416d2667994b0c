"""For each check, a way to spoil sound results that only that check should notice."""

from dataclasses import replace

import numpy as np
import pandas as pd

from attribution_dag.funnel.results import Caveat, Validation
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


def with_tests(results, *rows, full=False, smallest=None):
    """Each row is a test, its channel, what was expected and found, and whether it passed."""
    table = pd.DataFrame(rows, columns=["test", "channel", "expected", "found", "passed"])
    table.insert(4, "low", table["found"] - 10)
    table.insert(5, "high", table["found"] + 10)
    return replace(results, validation=Validation(table, full, smallest, {}))


def doubting(results, channel):
    return with_tests(results, ("placebo_shifted", channel, 0, 50, False))


FAULTS = {
    "placebos": lambda r: with_tests(r, ("placebo_random", "", 0, 50, False)),
    "validation": lambda r: with_tests(r, ("planted", "", 50, 0, False), full=True),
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
