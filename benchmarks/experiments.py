"""Do the proposed experiments detect what they say? Run each many times in the simulator.

    python benchmarks/experiments.py [WORLD ...] [--runs 200] [--tests 1] [--keep FOLDER]

One log of each world is attributed, and its first tests are run as proposed, on new users.
Each is analysed as its instructions say: a holdout by `ipw`, a split by the formula.

Power: the channel's ads are made as strong as the stated lift, and everyone's readiness to buy is
tuned so that the served users convert as they do in the world itself.
False alarms: the same test of ads that do nothing.
Forgone: what the held-out users lose in the world itself, beside the stated figure.
"""

import argparse
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd

from attribution_dag import attribute, inputs, pipeline
from attribution_dag.answers.experiments.proposals import Proposal
from attribution_dag.answers.experiments.traffic import HOLDOUT
from attribution_dag.answers.results import gather
from attribution_dag.api import run_steps
from attribution_dag.estimate import Z95
from attribution_dag.settings import FunnelSettings, Settings
from attribution_dag.simulation import engine
from attribution_dag.simulation.catalogue.parts import times
from attribution_dag.simulation.description import Channel, Effect, World
from attribution_dag.simulation.experiment import course_for, live
from attribution_dag.simulation.worlds import WORLDS, simulate
from attribution_dag.stored import codec

USERS = {
    "random": 6_000,
    "ten_day_ids": 20_000,
    "loyalty": 3_000,
    "click_only": 6_000,
    "always_on": 4_000,
    "web_analytics": 20_000,
}
UNFITTED = ("always_on", "web_analytics")  # Proposed as if the funnel had not run.
TUNING_SEED, TUNING_AUDIENCES, TUNING_STEPS = 10_000, 12, 5
WORKING = Effect(advance=0.02, urge=0.2)  # What a useless channel is given, to have a lift at all.


def proposals(name: str, keep: Path | None) -> list[Proposal]:
    """Fit one log, or take its fit from `keep`, and return the tests that the run proposes."""
    settings = Settings(methods=["funnel", "last_touch"], funnel=FunnelSettings(states=[3]))
    dataset = inputs.from_frame(simulate(name, USERS[name], 0, truth=False).events, settings)
    if name in UNFITTED:
        funnel = None
    elif keep and (keep / name).exists():
        funnel = codec.read(keep / name)
    else:
        funnel = run_steps(dataset, settings).attribution.value
        if keep:
            (keep / name).mkdir(parents=True)
            codec.write(funnel, keep / name)
    paths = pipeline.path_credit(dataset, settings)
    return gather(dataset, settings, paths=paths, funnel=funnel).experiments.proposals


def place_of(world: World, test: Proposal) -> int:
    return [channel.name for channel in world.channels].index(test.channel)


def without(world: World, test: Proposal) -> np.ndarray:
    """Return the channels' scales with the tested one off."""
    return np.array([channel.name != test.channel for channel in world.channels], float)


def with_channel(world: World, channel: Channel) -> World:
    channels = (channel if each.name == channel.name else each for each in world.channels)
    return replace(world, channels=tuple(channels))


def varied(world: World, test: Proposal, strength: float, buying: float = 1) -> World:
    """Scale what the tested channel's ads do, and everyone's readiness to buy."""
    ads, people = world.channels[place_of(world, test)], world.people
    if test.design == HOLDOUT:
        effect = WORKING if ads.seen == Effect() else ads.seen
        ads = replace(ads, seen=Effect(*(strength * part for part in astuple(effect))))
    elif ads.rate:  # A click brings a visit whatever else it does, so it is the clicks that vary.
        ads = replace(ads, rate=ads.rate * strength, landing=ads.landing * strength)
    else:
        ads = replace(ads, rate=0.005 * strength, click=(1.0, 1.0, 1.0), clicked=WORKING)
    people = replace(
        people, buying=times(people.buying, buying), offline=times(people.offline, buying)
    )
    return replace(with_channel(world, ads), people=people)


def truth(world: World, test: Proposal, users: int) -> tuple[float, float]:
    """Return the conversions that the test would count if all were served, and those lost if none.

    Both are means over several audiences of this size, with the same luck on and off.
    """
    place, numbers = place_of(world, test), np.arange(users * TUNING_AUDIENCES)
    course = course_for(world, TUNING_SEED)
    served = live(world, course, numbers, logged=test.design == HOLDOUT)
    counted = total = served.users["conversions"].sum()
    touched = served.touched[:, place]
    unserved = live(world, course, numbers[touched], without(world, test)).users["conversions"]
    if test.design == HOLDOUT:
        rows, first = served.rows, np.full(len(numbers), np.inf)
        ads = rows[(rows["channel"] == place) & (rows["event"] == engine.IMPRESSION)]
        np.minimum.at(first, ads["user"], ads["day"])
        bought = rows[rows["event"] == engine.CONVERSION]
        counted = np.sum(bought["day"] >= first[bought["user"]])
    lost = total - served.users["conversions"][~touched].sum() - unserved.sum()
    return counted / TUNING_AUDIENCES, lost / TUNING_AUDIENCES


def tuned(world: World, test: Proposal, users: int, today: float) -> tuple[World, float]:
    """Return a world with the stated lift and today's conversions, and the lift that it has."""
    strength = buying = 1.0
    for _ in range(TUNING_STEPS):
        found = varied(world, test, strength, buying)
        counted, lost = truth(found, test, users)
        lift = lost / (counted - lost)
        if abs(lift / test.detectable_lift - 1) < 0.015 and abs(counted / today - 1) < 0.015:
            break
        strength *= (test.detectable_lift / lift) ** 1.15  # Ads have falling returns.
        buying *= (today / counted * (1 + lift) / (1 + test.detectable_lift)) ** 1.2
    return found, lift


def holdout_detects(world: World, test: Proposal, users: int, seed: int) -> bool:
    ads = replace(world.channels[place_of(world, test)], holdout=test.holdout_share)
    log = simulate(with_channel(world, ads), users, seed, truth=False).events
    # No other row changes `ipw`, and reading them would take most of the time.
    log = log[(log["channel"] == test.channel) | (log["event"] == "conversion")]
    result = attribute(log, methods=["ipw"]).of("ipw")
    return bool(result["incremental_low"].get(test.channel, np.nan) > 0)


def split_detects(world: World, test: Proposal, users: int, seed: int) -> bool:
    held = np.random.default_rng(seed).random(users) < test.holdout_share
    course = course_for(world, seed)
    on = live(world, course, np.flatnonzero(~held)).users["conversions"]
    off = live(world, course, np.flatnonzero(held), without(world, test)).users["conversions"]
    ratio = (1 - test.holdout_share) / test.holdout_share
    return on.sum() - ratio * off.sum() > Z95 * np.sqrt(on @ on + ratio**2 * (off @ off))


def measure(name: str, test: Proposal, runs: int) -> dict[str, object]:
    world, users = replace(WORLDS[name], days=7 * test.weeks), USERS[name]
    detects = holdout_detects if test.design == HOLDOUT else split_detects
    today, lost = truth(world, test, users)
    strong, lift = tuned(world, test, users, today)
    useless, quiet_runs = varied(world, test, 0), range(runs, runs + runs // 5)
    return {
        "world": name,
        "channel": test.channel,
        "design": test.design,
        "share": test.holdout_share,
        "weeks": test.weeks,
        "stated lift": test.detectable_lift,
        "true lift": lift,
        "power": np.mean([detects(strong, test, users, 1 + run) for run in range(runs)]),
        "false alarms": np.mean([detects(useless, test, users, 1 + run) for run in quiet_runs]),
        "stated forgone": test.conversions_forgone,
        "at most": test.conversions_forgone_high,
        "true forgone": test.holdout_share * lost,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", choices=USERS)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--tests", type=int, default=1, help="How many of each world's to run.")
    parser.add_argument("--keep", type=Path, help="A folder to keep the fits in.")
    given, rows = parser.parse_args(), []
    for name in given.worlds or USERS:
        for test in proposals(name, given.keep)[: given.tests]:
            rows.append(measure(name, test, given.runs))
            print(pd.DataFrame(rows[-1:]).round(3).to_string(index=False, header=not rows[1:]))
    print(pd.DataFrame(rows)[["power", "false alarms"]].agg(["mean", "min", "max"]).round(3))


if __name__ == "__main__":
    main()
