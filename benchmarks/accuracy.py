"""Every method's error against the truth, in every simulated world.

    python benchmarks/accuracy.py [--worlds a,b] [--seeds 303,304] [--users N] [--rivals]
                                  [--keep DIR]

Runs the default pipeline on each log. The simpler fitted models take a tenth of the time, and need
--rivals. Errors are in points: percent of the log's conversions.
With --keep, finished runs are saved there and not repeated.
"""

import argparse
import sys
import time
from pathlib import Path

import pandas as pd

from attribution_dag import attribute
from attribution_dag.errors import NotConverged
from attribution_dag.simulation.worlds import WORLDS, simulate

RULES = ["first_touch", "last_touch", "linear", "position", "time_decay", "markov"]
RIVALS = ["funnel_no_het", "latent_class", "logit"]
METHODS = ["funnel", *RULES, "shapley", "dda", "udda", "ipw"]


def run(world, seed, users, methods):
    """Return a row for each method and channel: the estimate, its interval and the truth."""
    log = simulate(world, users, seed)
    start = time.process_time()
    try:
        results = attribute(log.events, audience=log.audience, methods=methods)
    except NotConverged as failure:
        print(f"{world} {seed}: {failure}", file=sys.stderr)
        return pd.DataFrame([{"world": world, "seed": seed, "method": "not converged"}])
    rows = results.credit.merge(log.truth.rename(columns={"incremental": "truth"}), on="channel")
    # A method that gives no incremental conversions is judged by the credit that it gives.
    causal = rows.groupby("method")["incremental"].transform("count") > 0
    rows["estimate"] = rows["incremental"].where(causal, rows["credit"])
    numbers = ["estimate", "incremental_low", "incremental_high", "truth"]
    rows[numbers] *= 100 / results.summary["conversions"]
    seconds = time.process_time() - start
    about = {"world": world, "seed": seed, "states": results.summary["states"], "cpu": seconds}
    print(about, file=sys.stderr, flush=True)
    return rows[["method", "channel", "evidence", *numbers]].assign(**about)


def markdown(table):
    cells = (
        table.reset_index()
        .astype(object)
        .map(lambda x: "" if pd.isna(x) else f"{x:.1f}" if isinstance(x, float) else str(x))
    )
    lines = [list(cells.columns), ["---"] * cells.shape[1], *cells.to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def report(rows, methods):
    failed = (rows["method"] == "not converged").sum()
    rows = rows.dropna(subset="estimate").assign(error=lambda r: (r.estimate - r.truth).abs())
    worlds = list(dict.fromkeys(rows["world"]))
    errors = rows.pivot_table("error", "world", "method").reindex(index=worlds, columns=methods)
    print(f"Mean absolute error\n\n{markdown(errors)}\n")

    funnel = rows[rows["method"] == "funnel"].assign(
        held=lambda r: r.truth.between(r.incremental_low, r.incremental_high),
        width=lambda r: r.incremental_high - r.incremental_low,
    )
    each = funnel.groupby("world", sort=False)
    placebo = rows[rows["channel"] == "placebo"].pivot_table("estimate", "world", "method")
    summary = {
        "seeds": each["seed"].nunique(),
        "error": errors["funnel"],
        "best rule or Markov": errors[RULES].min(axis=1),
        "placebo": placebo["funnel"],
        "placebo by last touch": placebo["last_touch"],
        "intervals that hold": each["held"].agg(lambda held: f"{held.sum()} of {len(held)}"),
        "mean width": each["width"].mean(),
    }
    print(f"The funnel\n\n{markdown(pd.DataFrame(summary).reindex(worlds).rename_axis('world'))}\n")
    for name, part in (("all", funnel), ("without long_tail", funnel[funnel.world != "long_tail"])):
        print(f"Coverage, {name}: {part.held.sum()} of {len(part)} ({part.held.mean():.1%})")
    useless = funnel[funnel.truth == 0]
    print(f"Useless ads whose interval excludes zero: {(~useless.held).sum()} of {len(useless)}")
    known = funnel.evidence.isin(["model", "experiment"])
    identified = funnel.world.map(lambda world: WORLDS[world].placebo_identifiable)
    print(f"Known channels whose interval holds: {funnel.held[known].sum()} of {known.sum()}")
    print(f"Known in identifiable worlds: {known[identified].sum()} of {identified.sum()}")
    print(f"Fits that did not converge: {failed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", default=",".join(name for name in WORLDS if name != "large"))
    parser.add_argument("--seeds", default="303,304,305")
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("--rivals", action="store_true")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    parts, methods = [], METHODS + RIVALS * options.rivals
    for seed in map(int, options.seeds.split(",")):
        for world in options.worlds.split(","):
            # Worlds share random numbers under one seed, so each gets its own.
            own_seed = 100 * seed + list(WORLDS).index(world)
            saved = options.keep and options.keep / f"{world}-{seed}-{options.users}.csv"
            if saved and saved.exists():
                parts.append(pd.read_csv(saved))
                continue
            parts.append(run(world, own_seed, options.users, methods))
            if saved:
                saved.parent.mkdir(parents=True, exist_ok=True)
                parts[-1].to_csv(saved, index=False)
    report(pd.concat(parts, ignore_index=True), methods)


if __name__ == "__main__":
    main()
