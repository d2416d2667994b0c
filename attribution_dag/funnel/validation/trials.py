"""The tests of validation. Each changes the log, runs the estimator again, and gives some rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from attribution_dag.credit import BASELINE
from attribution_dag.errors import Unsupported
from attribution_dag.estimate import ERRORS_TO_DETECT, Z95, Estimate
from attribution_dag.funnel.data.split import HALVES, PLACEBOS, lottery
from attribution_dag.funnel.fit.posterior import Posterior
from attribution_dag.funnel.results import FunnelResults, Validation
from attribution_dag.funnel.serving.background import fit_background
from attribution_dag.funnel.validation.invented import Invented, Inventor
from attribution_dag.funnel.validation.refit import Estimator, Log
from attribution_dag.inputs.dataset import Dataset
from attribution_dag.parallel import Mapper, on_threads, one_blas_thread
from attribution_dag.settings import Settings

QUICK_EVENTS = 200_000  # The quick form takes a sample of the users of a larger log.
DRAWS = 25  # Of each chain.
MANY_REPEATS = 0.2  # With a smaller share of repeat conversions, few users show any loyalty.
PLANTED = 0.1, 0.2  # Shares of the conversions.
TOLERANCE = 0.01  # A range may miss by this share of the conversions, which changes no decision.
# Copies share a fit in fours, or in larger groups where that would take too many fits.
COPIES_IN_A_FIT, MOST_FITS = 4, 3


class Row(NamedTuple):
    """One answer beside the right one, in conversions of the whole log."""

    test: str
    channel: str
    expected: float
    found: float
    low: float
    high: float


@one_blas_thread
def validate(
    dataset: Dataset,
    posterior: Posterior,
    funnel: FunnelResults,
    holdouts: pd.DataFrame,
    settings: Settings,
    mapper: Mapper = on_threads,
) -> Validation:
    """`holdouts` has credit rows by channel, of what the withheld ads measure without a model."""
    words = posterior.design.vocabulary
    if words.event_clock:
        raise Unsupported("The paper's clock has no times at which to serve invented ads.")
    assert dataset.events is not None
    whole = Log(dataset.events, settings.audience)
    estimator, full = (
        Estimator(posterior.median(), DRAWS, settings, mapper),
        settings.validation == "full",
    )
    effects = funnel.credit.set_index("channel")["incremental"].drop(BASELINE)
    # The vocabulary's order breaks ties, so that names never change a number.
    first, *others = effects[words.channels].abs().sort_values(ascending=False, kind="stable").index
    log = whole
    if not full:
        log = whole.among(_lots(whole, settings, PLACEBOS) < QUICK_EVENTS / len(whole.events))
    trials = Trials(estimator, log, dataset.conversions)

    planned: list[tuple[str, Callable[[], list[Row]]]] = [
        ("placebos", partial(trials.placebos, first))
    ]
    skipped: dict[str, str] = {}
    if full:
        fits = min(-(-len(others) // COPIES_IN_A_FIT), MOST_FITS)
        planned += [
            (f"copies of channels, group {i + 1}", partial(trials.copies, others[i::fits]))
            for i in range(fits)
        ]
        buyers = whole.events.loc[whole.events["event"] == "conversion", "user_id"].nunique()
        if 1 - buyers / dataset.conversions >= MANY_REPEATS:
            planned += [("loyalty", trials.loyalty)]
        planned += [("interest", trials.interest), ("planted effects", trials.planted)]
        measured = holdouts.dropna(subset="incremental")
        held = [name for name in words.held_out_channels if name in measured.index][:MOST_FITS]
        planned += [
            (
                f"the holdout of {name}",
                partial(trials.hidden_holdout, name, _estimate(measured.loc[name], "incremental")),
            )
            for name in held
        ]
        if rest := [name for name in words.held_out_channels if name not in held]:
            skipped[f"the holdout of {', '.join(rest)}"] = (
                f"At most {MOST_FITS} holdouts are hidden, and only those that ipw measures."
            )
        planned += [("lift tests", lambda: list(_lift_tests(funnel))), ("halves", trials.halves)]
    rows = []
    for name, trial in planned:
        try:
            rows += trial()
        except Unsupported as reason:
            skipped[name] = str(reason)
    if not rows:
        raise Unsupported(skipped["placebos"])

    table, slack = pd.DataFrame(rows), TOLERANCE * dataset.conversions
    table["passed"] = table["expected"].between(table["low"] - slack, table["high"] + slack)
    return Validation(table, full, smallest_detectable(table), skipped)


@dataclass(frozen=True)
class Trials:
    """`log` may be a sample, and its answers are scaled to the whole log's `conversions`."""

    estimator: Estimator
    log: Log
    conversions: float

    @cached_property
    def inventor(self) -> Inventor:
        journeys, design = self.estimator.journeys(self.log), self.estimator.fitted.design
        background, rng = (
            design.clock.background,
            np.random.default_rng([self.estimator.settings.seed, 8]),
        )
        assert background
        # A sample may have other streams than the whole log, or another order of them.
        if journeys.vocabulary.stream_names != design.vocabulary.stream_names:
            background = fit_background(journeys)
        return Inventor(journeys, background.over(journeys), rng)

    def placebos(self, channel: str) -> list[Row]:
        """The quick form: three ways to serve a useless ad, and a copy of one real channel."""
        serve = self.inventor
        return self._invent(
            ("placebo_random", "", serve.at_random()),
            ("placebo_activity", "", serve.by_activity()),
            ("placebo_calendar", "", serve.by_calendar()),
            ("placebo_shifted", channel, serve.shifted(channel)),
        )

    def copies(self, channels: Sequence[str]) -> list[Row]:
        return self._invent(*(("placebo_shifted", c, self.inventor.shifted(c)) for c in channels))

    def interest(self) -> list[Row]:
        """This placebo foretells visits and would hide the others' errors, so it runs alone."""
        return self._invent(("placebo_interest", "", self.inventor.by_interest()))

    def loyalty(self) -> list[Row]:
        """Hide the log's first third, and aim a placebo at the users who bought in it."""
        events, times = self.log.events, self.log.events["timestamp"]
        late = times >= times.min() + (times.max() - times.min()) / 3
        bought = events.loc[~late & (events["event"] == "conversion"), "user_id"].value_counts()
        rest = replace(self, log=self.log.among(np.ones(self.log.users, bool), late))
        weight = bought.reindex(rest.log.events["user_id"].cat.categories).to_numpy() + 0.05
        return rest._invent(
            ("placebo_loyalty", "", rest.inventor.at_random(weight / weight.mean()))
        )

    def planted(self) -> list[Row]:
        if self.inventor.links:
            raise Unsupported(
                "The log has no impressions. It cannot tell a click that causes a sale from one "
                "that a buyer passes through, however large the effect."
            )
        fading = self.estimator.fitted.design.clock.recency_half_life
        ads = [self.inventor.planted(size, fading) for size in PLANTED]
        return self._invent(*(("planted", "", each) for each in ads))

    def hidden_holdout(self, channel: str, measured: Estimate) -> list[Row]:
        """Leave out the withheld rows, and the users who had only those, as if none were held."""
        events = self.log.events
        own, user = events["channel"] == channel, events["user_id"].cat.codes.to_numpy()
        withheld = own & (events["event"] == "withheld")
        held, served = (
            np.bincount(user, rows, self.log.users) > 0 for rows in (withheld, own & ~withheld)
        )
        rest = self.log.among(served | ~held, ~withheld)
        found = self.estimator.shares(rest)[channel] * rest.conversions
        return [_compared("holdout", channel, measured, Estimate.of_draws(found.to_numpy()))]

    def halves(self) -> list[Row]:
        """Each half's answer is what is expected of the other."""
        side = _lots(self.log, self.estimator.settings, HALVES) < 0.5
        one, other = (
            self.conversions * self.estimator.shares(self.log.among(half)) for half in (side, ~side)
        )
        return [
            _compared(
                "halves", name, *(Estimate.of_draws(x[name].to_numpy()) for x in (one, other))
            )
            for name in self.estimator.fitted.design.vocabulary.channels
            if name in one and name in other
        ]

    def _invent(self, *channels: tuple[str, str, Invented]) -> list[Row]:
        """Add these (test, real channel, ads) to the log together. Any without rows is left out."""
        # A private-use letter keeps these names apart from the log's own.
        ads = {f"\ue000{place}": each[-1] for place, each in enumerate(channels)}
        events = self.inventor.added_to(self.log.events, ads)
        if len(events) == len(self.log.events):
            raise Unsupported("The log has too few rows at which to serve an invented ad.")
        # Silent users get no invented ads, so with them in the fit any such ad would look good.
        log = Log(events, self.log.audience if self.inventor.links else self.log.users)
        found = self.conversions * self.estimator.shares(log)
        scale = self.conversions / self.log.conversions
        return [
            Row(test, real, scale * own.caused, *Estimate.of_draws(found[name].to_numpy()))
            for name, (test, real, own) in zip(ads, channels, strict=True)
            if name in found
        ]


def smallest_detectable(table: pd.DataFrame) -> float | None:
    """Return the effect whose range would be clear of zero four times in five, if that is seen.

    The planted ads give the standard error, and the share of an effect that is found.
    """
    planted = table[table["test"] == "planted"]
    if not (planted["low"] > 0).any():
        return None
    error = (planted["high"] - planted["low"]).mean() / (2 * Z95)
    recovered = min(planted["found"].sum() / planted["expected"].sum(), 1)
    return float(ERRORS_TO_DETECT * error / recovered)


def _lift_tests(funnel: FunnelResults) -> Iterator[Row]:
    """The run has already estimated each test's result without any of them."""
    for _, test in () if funnel.lift_tests is None else funnel.lift_tests.iterrows():
        lift, margin = test["lift"], Z95 * test["standard_error"]
        measured = Estimate(lift, lift - margin, lift + margin)
        yield _compared("lift_test", test["channel"], measured, _estimate(test, "log"))


def _compared(test: str, channel: str, expected: Estimate, found: Estimate) -> Row:
    """What is expected has an error of its own, which widens the range."""
    below = np.hypot(found.mean - found.low, expected.high - expected.mean)
    above = np.hypot(found.high - found.mean, expected.mean - expected.low)
    return Row(test, channel, expected.mean, found.mean, found.mean - below, found.mean + above)


def _estimate(row: pd.Series, name: str) -> Estimate:
    return Estimate(*row[[name, f"{name}_low", f"{name}_high"]])


def _lots(log: Log, settings: Settings, purpose: int) -> np.ndarray:
    users = pd.DataFrame({"user_id": log.events["user_id"].cat.categories})
    return lottery(users, settings.seed, purpose)
