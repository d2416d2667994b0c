"""Whether `validate` passes where the estimator is right, and fails where it is wrong.

    python benchmarks/validation.py [--runs world:term,world,...] [--seed N] [--users N]
                                    [--keep DIR]

A run is a world, and perhaps one term of the model to switch off: presence, intent, loyalty or
calendar. It is off by the largest error of any channel, in points: percent of the conversions.
With --keep, finished runs are saved there and not repeated.
"""

import argparse
import json
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from attribution_dag import validate
from attribution_dag.funnel.effects import doubts
from attribution_dag.funnel.model.terms import TERMS
from attribution_dag.funnel.serving import demand, fitting, model
from attribution_dag.funnel.serving.lifetimes import AT_START, Lifetimes
from attribution_dag.simulation.catalogue.hard import HARD
from attribution_dag.simulation.worlds import WORLDS, simulate

WRONG = 8  # Points.
WITH_A_TERM_OFF = [
    *(f"{world}:presence" for world in ("ten_day_ids", "three_day_ids", "bursts", "everything")),
    *(f"{world}:intent" for world in ("intent", "everything")),
    *(f"{world}:loyalty" for world in ("loyalty", "activity")),
    *(f"{world}:calendar" for world in ("weekly", "sale")),
]


def everyone_stays(likelihood, rate, days, start):
    lives = np.zeros_like(start.lives)
    lives[0, AT_START] = 1
    return Lifetimes(lives, start.paces)


def without(*terms):
    return patch.dict(
        TERMS, {name: replace(TERMS[name], applies=lambda _: False) for name in terms}
    )


@contextmanager
def switched_off(term):
    online = fitting.fit_online
    patches = {
        "": [],
        "presence": [
            patch.object(fitting, "fit_lifetimes", everyone_stays),
            patch.object(fitting, "fit_online", lambda *given: np.ones_like(online(*given))),
            patch.object(fitting, "tie_moments", lambda online, *_: online),
        ],
        "intent": [
            patch.object(
                doubts, "_by_intent", lambda seen, _: np.zeros((doubts.DRAWS, len(seen.by_user)))
            )
        ],
        "loyalty": [patch.object(doubts, "LOYALTY", 0.0), without("own ad rates", "buying pace")],
        "calendar": [
            patch.object(demand, "_peaks", lambda counts, _: np.ones((2, len(counts)))),
            patch.object(model, "PEAK", 1e9),
        ],
    }
    with ExitStack() as stack:
        for each in patches[term]:
            stack.enter_context(each)
        yield


def run(name, seed, users):
    """Return one run's errors and tests, in points."""
    world, _, term = name.partition(":")
    # Worlds share random numbers under one seed, so each gets its own.
    log, start = simulate(world, users, 100 * seed + list(WORLDS).index(world)), time.process_time()
    with switched_off(term):
        results = validate(log.events, audience=log.audience, methods=["funnel", "ipw"])
    points, seconds = 100 / results.summary["conversions"], results.summary["seconds"]
    channels = results.effects[["mean", "low", "high"]].assign(
        truth=log.truth.set_index("channel")["incremental"]
    )
    tests = results.validation.table
    figures = ["expected", "found", "low", "high"]
    return {
        "world": world,
        "off": term,
        "error": points * (channels["mean"] - channels["truth"]).abs().max(),
        "passed": bool(tests["passed"].all()),
        "failed": ", ".join(tests.loc[~tests["passed"], "test"].unique()),
        "smallest": points * (results.validation.smallest_detectable or np.nan),
        "runs": sum(seconds.values()) / (sum(seconds.values()) - seconds["validation"]),
        "cpu": time.process_time() - start,
        "channels": (points * channels).round(1).reset_index().to_dict("records"),
        "tests": tests.assign(**(points * tests[figures]).round(1)).to_dict("records"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", default=",".join([*HARD, *WITH_A_TERM_OFF]))
    parser.add_argument("--seed", type=int, default=304)
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("--keep", type=Path)
    options, found = parser.parse_args(), []
    for name in options.runs.split(","):
        saved = options.keep and options.keep / f"{name}-{options.seed}-{options.users}.json"
        if saved and saved.exists():
            found.append(json.loads(saved.read_text()))
            continue
        found.append(run(name, options.seed, options.users))
        print(name, file=sys.stderr, flush=True)
        if saved:
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(json.dumps(found[-1]))
    table = pd.DataFrame(found).drop(columns=["channels", "tests"])
    print(table.round(1).to_string(index=False))
    right = table[(table["off"] == "") & (table["error"] <= WRONG)]
    wrong = table[(table["off"] != "") & (table["error"] > WRONG)]
    print(f"\nThe whole model, within {WRONG} points: {right['passed'].sum()} of {len(right)} pass")
    print(f"A term off, and further off: {(~wrong['passed']).sum()} of {len(wrong)} fail")


if __name__ == "__main__":
    main()
