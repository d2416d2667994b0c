"""Simulation-based calibration of the sampler (Talts et al., 2018), on either clock.

    python benchmarks/calibration.py [--clock calendar] [--replications 200] [--seed 0]

Each replication draws a two-stage funnel with user effects from its prior, simulates outcomes, and
samples the posterior as a real fit does. The truth's rank among the draws is then uniform, for each
parameter and for the log-likelihood. Exits 1 if it is not.

On the event clock the outcomes are simulated on fixed steps. On the calendar, ids come and go, see
ads, visit, click and convert in continuous time, and may move any number of times. The real stepper
cuts their rows into steps, so its approximations are tested too. The model is given the true
background, and has only the terms in CALENDAR_TERMS. The priors of the intercepts and click rates
are narrowed by NARROWER, as their tails would bring thousands of visits a day.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

from attribution_dag import inputs
from attribution_dag.funnel.data.arranging import arrange
from attribution_dag.funnel.data.clocks import SESSION_DAYS
from attribution_dag.funnel.data.journeys import INSTANT, NO_CLICK, Ads, Journeys, Moments
from attribution_dag.funnel.fit.chains import Round, Trace, reshape, run_round, scattered
from attribution_dag.funnel.fit.modes import best_mode, laplace
from attribution_dag.funnel.fit.sampling import PILOT, SETTLE
from attribution_dag.funnel.model import layout as k
from attribution_dag.funnel.model.density import Density, Panel
from attribution_dag.funnel.model.design import Clock, design_for
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.funnel.serving import lifetimes
from attribution_dag.funnel.serving.background import Background, fit_background
from attribution_dag.funnel.serving.pieces import LAGS
from attribution_dag.settings import Settings

CHAINS, DRAWS, KEPT = Settings().funnel.chains, Settings().funnel.draws, 39
BINS, FALSE_ALARM = 8, 0.05
TRAITS, TRAIT_SHARES = [-np.sqrt(3), 0, np.sqrt(3)], [1 / 6, 2 / 3, 1 / 6]

EVENT_USERS, EVENT_ADS = 64, 6

CALENDAR_TERMS, NARROWER = ["ads", "in a visit"], 0.4
USERS, DAYS, HALF_LIFE, RECENCY_HALF_LIFE = 160, 12, 5.0, 0.25
AD_RATE = 0.8  # Impressions a day, while an id is there.
STAYERS, LIFETIME = 0.5, 3  # The others arrive at any time, and leave at this lifetime's rate.
# Outcomes are this much likelier for so many lags after an impression.
ONLINE, ONLINE_LAGS = 2.5, 5
PEAKS = np.resize([1.0, 0.7, 1.6, 1.0, 0.8], DAYS + 2)  # Each day's demand.
MOVE, VISIT, CONVERSION, CLICK = range(4)
KNEES = np.array([0.5, 0.1, 0.1, 0.1])


def small_journeys(rng: np.random.Generator, event_clock: bool) -> Journeys:
    """Return a log with display impressions, visits, first conversions and, by the day, clicks."""
    user = np.repeat(np.arange(EVENT_USERS), EVENT_ADS)
    ads = pd.DataFrame(
        {"user_id": user, "day": rng.uniform(0, 9, len(user)), "event": "impression"}
    )
    visits = ads.sample(frac=0.3, random_state=rng).assign(event="visit")
    bought = pd.DataFrame({"user_id": np.unique(user)[::2], "day": 10, "event": "conversion"})
    log = pd.concat([ads.assign(channel="display"), visits, bought])
    if not event_clock:
        clicks = visits.assign(day=rng.uniform(0, 9, len(visits)), event="click", channel="search")
        log = pd.concat([log, clicks])
    log["timestamp"] = pd.Timestamp("2024-03-04") + pd.to_timedelta(log.pop("day"), "D")
    events = inputs.from_frame(log, Settings()).events
    assert events is not None
    return arrange(events, event_clock=event_clock)


class EventWorld:
    """Steps that all have covariates. Only their outcomes change between replications."""

    def __init__(self, rng: np.random.Generator) -> None:
        journeys = small_journeys(rng, event_clock=True)
        self.model = Model(design_for(journeys, Clock(11, 14, 0.25), 2))
        panel = Panel(np.arange(EVENT_USERS), np.ones(EVENT_USERS))
        self.density = Density(self.model, stepper_for(journeys, self.model.design), panel)

    def simulate(self, theta: np.ndarray, rng: np.random.Generator) -> Density:
        """Overwrite the steps' outcomes by eq. 1 to 7. A conversion ends nothing here."""
        model, steps, users = self.model, self.density.steps, np.arange(EVENT_USERS)
        coefficients = model.coefficients(theta).astype(float)
        intercepts, effects = model.intercepts(coefficients)[0, 0], model.effects(coefficients)[0]
        first, second = theta[model.places("loadings")]
        trait = rng.choice(TRAITS, len(users), p=TRAIT_SHARES)
        stage, values = np.zeros(len(users), int), steps.values
        for step in range(EVENT_ADS + 1):
            row, lane = steps.cell(users, np.full(len(users), step))
            level = intercepts + values[row, k.FEATURES :, lane] @ effects
            if step:
                move = level[users, stage] + trait * np.where(stage, second, np.exp(first))
                stage ^= rng.random(len(users)) < special.expit(move)
            values[row, k.VISITS, lane] = rng.poisson(np.exp(level[users, 2 + stage]))
            converts = rng.random(len(users)) < special.expit(level[users, 4 + stage])
            values[row, k.CONVERTED, lane] = converts
        return self.density


def true_background(journeys: Journeys) -> Background:
    """Return a fitted background, with all that the steps read of it replaced by the truth."""
    fitted = fit_background(journeys)
    serving, lives = fitted.serving, np.zeros_like(fitted.serving.lifetimes.lives)
    lives[0, lifetimes.AT_START], lives[LIFETIME, lifetimes.LATER] = STAYERS, 1 - STAYERS
    online = np.ones_like(serving.online)
    online[0, 0, :-1], online[0, -1, :ONLINE_LAGS] = LAGS > SESSION_DAYS, ONLINE
    serving = replace(
        serving,
        flights=np.full_like(serving.flights, AD_RATE),
        hours=np.linspace(0, 1, len(serving.hours))[:, None],
        retargeting=np.zeros_like(serving.retargeting),
        online=online,
        lifetimes=lifetimes.Lifetimes(lives, 1.0 * np.isclose(lifetimes.PACES, 1)),
    )
    return replace(fitted, serving=serving, demand=replace(fitted.demand, peaks=PEAKS))


class CalendarWorld:
    """New users in each replication, whose rows come from `Funnel`."""

    def __init__(self, rng: np.random.Generator, period: float) -> None:
        self.journeys = replace(small_journeys(rng, event_clock=False), days=float(DAYS))
        clock = Clock(period, HALF_LIFE, RECENCY_HALF_LIFE, true_background(self.journeys))
        design = design_for(self.journeys, clock, 2)
        scales = replace(
            design.scales,
            move=np.log(0.1),
            visit=np.log(0.15),
            conversion=np.log(0.004),
            in_visit=2.0,
            clicks={"search click": np.log(0.1)},
        )
        self.model = model = Model(replace(design, terms=CALENDAR_TERMS, scales=scales))
        tighter = np.ones(model.size)
        tighter[model.places("intercepts", "click_rates")] = 1 / NARROWER
        model.precision = sparse.csr_array(model.precision.toarray() * np.outer(tighter, tighter))

    def simulate(self, theta: np.ndarray, rng: np.random.Generator) -> Density:
        funnel, ads, moments = Funnel(self.model, theta), [], []
        for _ in range(USERS):
            arrives, leaves, shown = life_with_ads(rng)
            acts = list(funnel.moments(arrives, leaves, shown, rng))
            stop = acts[-1][0] if acts and acts[-1][2] else DAYS
            clicks = [(at + INSTANT, source) for at, _, _, source in acts if source != NO_CLICK]
            ads.append(sorted([(at, funnel.display) for at in shown[shown < stop]] + clicks))
            moments.append(acts)
        start, (when, kind) = flattened(ads, float, self.journeys.ads.type.dtype)
        kinds = [column.dtype for column in self.journeys.moments[3:]]
        first, (at, *outcomes) = flattened(moments, float, *kinds)
        journeys = replace(
            self.journeys,
            users=pd.DataFrame(index=range(USERS)),
            region=np.zeros(USERS, self.journeys.region.dtype),
            ads=Ads(start, when, kind, np.zeros(len(when), self.journeys.ads.timestamp.dtype)),
            moments=Moments(first, at, at, *outcomes),
        )
        panel = Panel(np.arange(USERS), np.ones(USERS))
        return Density(self.model, stepper_for(journeys, self.model.design), panel)


def flattened(by_user: list[list[tuple]], *kinds: type) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return where each user's rows start, and all the rows' columns."""
    rows = [row for own in by_user for row in own]
    columns = [np.array([row[i] for row in rows], kind) for i, kind in enumerate(kinds)]
    return np.cumsum([0, *map(len, by_user)]), columns


def life_with_ads(rng: np.random.Generator) -> tuple[float, float, np.ndarray]:
    """Draw an id's arrival, departure and impressions, given that it has any.

    That condition does not depend on the funnel, so no silent users need to be allowed for.
    """
    while True:
        arrives, leaves = 0.0, float(DAYS)
        if rng.random() > STAYERS:
            arrives = rng.uniform(0, DAYS)
            leaves = min(arrives + rng.exponential(1 / lifetimes.LEAVING[LIFETIME]), DAYS)
        gaps = rng.exponential(1 / AD_RATE, 5 * DAYS) + SESSION_DAYS
        shown = arrives - SESSION_DAYS + np.cumsum(gaps)
        if shown[0] < leaves:
            return arrives, leaves, shown[shown < leaves]


class Funnel:
    """The calendar's model as a point process, simulated by thinning. It knows nothing of steps.

    An impression's recency fades continuously. As the model defines them, stocks and a click's
    recency are set at each period's start, each moment, and the end of its follow-up.
    """

    def __init__(self, model: Model, theta: np.ndarray) -> None:
        design, c = model.design, model.coefficients(theta).astype(float)
        words, period = design.vocabulary, design.clock.period
        self.period_ends = np.append(np.arange(period, DAYS - 1e-6, period), DAYS)
        self.display, self.search = words.main_type("display"), words.main_type("search")
        names = [feature.name for feature in design.features]
        on_clicks = np.zeros(len(names))
        for place, name in enumerate(model.names("click_terms"), model.layout.click_terms):
            on_clicks[names.index(name.term)] = c[0, place]
        # As (stage, event), where the events are a move, a visit, a conversion and a click.
        by_rate = np.column_stack([model.effects(c)[0], on_clicks, on_clicks]).reshape(-1, 4, 2)
        self.effects = dict(zip(names, by_rate.transpose(0, 2, 1), strict=True))
        rates = np.append(np.exp(model.intercepts(c)[0, 0]), model.click_rates(c)[0, 0])
        self.rates, self.traits = rates.reshape(4, 2).T, model.trait_moves(c)[0]
        self.starts = model.first_stage(c)[0].ravel() / model.first_stage(c).sum()

    def held(self, shown: np.ndarray, clicks: np.ndarray, now: float, until: float) -> tuple:
        """Return the rates without recency until then, and the boost of the last click."""
        level, life = 0.0, RECENCY_HALF_LIFE / np.log(2)
        for name, times in (("display impression", shown[shown <= now]), ("search click", clicks)):
            stock = np.sum(0.5 ** (((now + until) / 2 - times) / HALF_LIFE))
            level = level + np.log1p(stock) * self.effects[name]
        last = clicks.max(initial=-np.inf)
        recency = (
            life * (np.exp((last - now) / life) - np.exp((last - until) / life)) / (until - now)
        )
        return self.rates * np.exp(level), 1 + recency * self.effects["search click, just now"]

    def moments(
        self, arrives: float, leaves: float, shown: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[float, int, bool, int]]:
        """Yield one user's moments as (time, visits, converts, source)."""
        user_type, stage = divmod(rng.choice(len(self.starts), p=self.starts), 2)
        now, last_moment, clicks, reset = arrives, -np.inf, np.zeros(0), arrives
        brief = self.effects["display impression, just now"]
        while now < leaves:
            if now >= reset:
                reset = self.period_ends[self.period_ends > now][0]
                if now == last_moment:
                    reset = min(reset, now + 2 * RECENCY_HALF_LIFE / np.log(2))
                rates, boost = self.held(shown, clicks, now, reset)
            last_ad = shown[shown <= now].max(initial=-np.inf)
            offline, free = last_ad + LAGS[ONLINE_LAGS - 1], last_moment + SESSION_DAYS
            changes = (reset, leaves, now // 1 + 1, offline, free, *shown)
            until = min(change for change in changes if change > now)
            online = ONLINE if last_moment < last_ad and now < offline else 1
            busy = PEAKS[int(now)] * online * (now >= free)
            scale = np.array([self.traits[user_type, stage], busy, busy, busy])
            highest = scale * rates[stage] * bent(boost[stage] + np.maximum(brief[stage], 0))
            now = min(now + rng.exponential(1 / highest.sum()), until)
            if now == until:
                continue
            recency = 0.5 ** ((now - last_ad) / RECENCY_HALF_LIFE)
            rate = rates[stage] * bent(boost[stage] + recency * brief[stage])
            event = np.searchsorted(np.cumsum(scale * rate), rng.uniform(0, highest.sum()))
            if event == MOVE:
                stage = 1 - stage
            elif event == CONVERSION:
                yield now, 0, True, NO_CLICK
                return
            elif event in (VISIT, CLICK):
                odds = rate[CONVERSION] * np.exp(self.effects["in a visit"][stage, CONVERSION])
                converts = rng.random() < odds / (1 + odds)
                yield now, 1, converts, self.search if event == CLICK else NO_CLICK
                if converts:
                    return
                clicks = np.append(clicks, [now] * int(event == CLICK))
                last_moment = reset = now


def bent(boost: np.ndarray) -> np.ndarray:
    """Below its knee a boost follows a hyperbola, which keeps it positive."""
    return np.where(boost > KNEES, boost, KNEES**2 / (2 * KNEES - np.minimum(boost, KNEES)))


def sample(density: Density, rng: np.random.Generator) -> Trace:
    """Find the mode, run the pilot, correct the axes, and run one round of each chain."""
    mode = best_mode(density, rng, 3, lambda task, items: list(map(task, items)))[1]
    axes = laplace(density, mode, rng)[1]

    def run(starts: list[np.ndarray], draws: int) -> Trace:
        rounds = [Round(start, axes, SETTLE, draws, int(rng.integers(2**31))) for start in starts]
        traces = [run_round(density, None, each) for each in rounds]
        return Trace(*map(np.concatenate, zip(*traces, strict=True)))

    pilot = run([scattered(density, mode, axes, rng) for _ in range(CHAINS)], PILOT)
    axes = reshape(axes, pilot.draws, pilot.slopes)
    return run(list(pilot.draws[PILOT - 1 :: PILOT]), DRAWS)


def uniformity(truths: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Return a chi-squared p-value for each quantity; `draws` is (replication, draw, quantity)."""
    bins = (draws < truths[:, None]).sum(1) * BINS // (KEPT + 1)
    return stats.chisquare(np.eye(BINS)[bins].sum(0), axis=1).pvalue


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clock", choices=["calendar", "event"], default="calendar")
    parser.add_argument("--period", type=float, default=2.0, help="The calendar's, in days.")
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, started = np.random.default_rng(options.seed), time.process_time()
    world = EventWorld(rng) if options.clock == "event" else CalendarWorld(rng, options.period)
    model = world.model
    covariance = np.linalg.inv(model.precision.toarray())
    results, divergent = [], []
    for theta in rng.multivariate_normal(model.mean, covariance, options.replications):
        density = world.simulate(theta, rng)
        trace = sample(density, rng)
        kept = trace.draws[np.linspace(0, len(trace.draws) - 1, KEPT).astype(int)]
        results.append([np.append(point, density.likelihood(point)[0]) for point in (theta, *kept)])
        divergent.append(trace.divergent.mean())

    truths, draws = np.array(results)[:, 0], np.array(results)[:, 1:]
    names = [", ".join(filter(None, name)) for name in model.place]
    ranks = (draws < truths[:, None]).sum(1)
    errors = (draws.mean(1) - truths) / draws.std(1, ddof=1)
    table = pd.DataFrame(
        {
            "p": uniformity(truths, draws),
            "in central 90%": ((ranks >= 2) & (ranks <= KEPT - 2)).mean(0),
            "bias, in posterior SDs": errors.mean(0),
            "its standard error": stats.sem(errors),
        },
        [*names, "log-likelihood"],
    )
    print(table.round(3).to_string())
    threshold, centre = FALSE_ALARM / len(table), draws.mean(1, keepdims=True)
    narrow = uniformity(truths, centre + 0.7 * (draws - centre)) < threshold
    passed = table["p"].min() >= threshold
    print(
        f"{'Passed' if passed else 'Failed'}: the smallest of {len(table)} p-values is "
        f"{table['p'].min():.2g}, against {threshold:.2g}. Draws made 30% too narrow would fail "
        f"{narrow.sum()} of them.\n{options.replications} replications, "
        f"{np.mean(divergent):.2%} of draws divergent, {time.process_time() - started:.0f} CPU-s."
    )
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
