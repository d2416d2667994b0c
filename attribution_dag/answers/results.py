"""Everything that one run found, gathered for the report, the output files and Python callers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from attribution_dag.answers import checks
from attribution_dag.answers.budget import Budget, recommend, returns_on_spend
from attribution_dag.answers.changes import changes_since
from attribution_dag.answers.evidence import Judgement, judge_channels, judge_total, may_harm
from attribution_dag.answers.experiments.proposals import Experiments, propose
from attribution_dag.answers.experiments.traffic import Traffic, traffic_of
from attribution_dag.answers.headline import (
    channel_effects,
    channel_estimates,
    choose_method,
    column_of,
)
from attribution_dag.credit import BASELINE, credit_table, rows_of, support_table
from attribution_dag.estimate import Z95
from attribution_dag.funnel.results import FunnelResults, Validation
from attribution_dag.inputs.quality import Quality
from attribution_dag.methods import BENCHMARKS as BENCHMARKS
from attribution_dag.methods import CAUSAL

if TYPE_CHECKING:
    from attribution_dag.funnel.fit.selection import Selection
    from attribution_dag.funnel.rivals.comparison import Comparison
    from attribution_dag.inputs.dataset import Dataset
    from attribution_dag.paths import PathResults
    from attribution_dag.settings import Settings


@dataclass(frozen=True)
class Benchmarks:
    """The funnel beside simpler models, as in the funnel's `Comparison`."""

    table: pd.DataFrame
    ad_types: pd.DataFrame
    calibration: pd.DataFrame


@dataclass(frozen=True)
class Results:
    """A run's answers. `credit` is credit.csv and `summary` is summary.json.

    Whatever follows from the fields is computed when first asked for, and kept. A copy made with
    `dataclasses.replace` computes its own, and so has its own evidence in `credit` and `summary`.

    traffic: what a test of each channel would see
    support: `reached` and `strength` by method and channel, for the methods that measure cause
    validation: the tests of the funnel on this log, or None with the reason in `untested`
    entered: the lift tests in the settings, if any
    """

    credit: pd.DataFrame
    summary: dict[str, Any]
    quality: Quality
    notes: list[str]
    funnel: FunnelResults | None
    state_counts: pd.DataFrame | None
    benchmarks: Benchmarks | None
    truth: pd.DataFrame | None
    previous: pd.DataFrame | None
    traffic: Traffic = field(default_factory=Traffic)
    support: pd.DataFrame = field(default_factory=support_table)
    validation: Validation | None = None
    untested: str | None = None
    entered: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        # The evidence follows from the checks, and those read the rest of these two fields.
        object.__setattr__(self, "credit", self.credit.assign(evidence=self._judged["evidence"]))
        unknown = {"unknown": self.effects["reason"][self.effects["reason"] != ""].to_dict()}
        object.__setattr__(self, "summary", self.summary | self._totals() | unknown)

    @cached_property
    def _judged(self) -> pd.DataFrame:
        """The credit table with each row's evidence, and the reason if that is unknown."""
        credit, agreement = self.credit.reset_index(drop=True), self.verdicts.get("agreement")
        apart = agreement.evidence["apart"].get("ipw", ()) if agreement else ()
        doubted = self.validation.doubted if self.validation else ()
        judged = judge_channels(credit, self.support, self.failed_gates, doubted, apart)
        table = credit.assign(**judged)
        if self.funnel:  # Its baseline is known as well as the total is.
            channels, conversions = rows_of(table, "funnel"), self.summary["conversions"]
            total = judge_total(self.funnel.total, conversions, channels, self.failed_gates)
            baseline = (table["method"] == "funnel") & (table["channel"] == BASELINE)
            for column, text in total._asdict().items():
                table.loc[baseline, column] = text
        return table.set_axis(self.credit.index)

    def _totals(self) -> dict[str, Any]:
        """Return what summary.json says of all ads together."""
        if not (self.funnel and self.summary["headline"] == "funnel"):
            return {"total": None, "without_ads": None}
        (mean, low, high), conversions = self.funnel.total, self.summary["conversions"]
        judgement = Judgement(
            *rows_of(self._judged, "funnel").loc[BASELINE, ["evidence", "reason"]]
        )
        revenue = self.funnel.total_value or [None] * 3
        total = dict(incremental=mean, low=low, high=high)
        total |= zip(["value", "value_low", "value_high"], revenue, strict=True)
        left = dict(conversions=conversions - mean, low=conversions - high, high=conversions - low)
        return {
            "total": {name: _plain(number) for name, number in total.items()}
            | {"evidence": judgement.evidence, "reason": judgement.reason or None},
            "without_ads": {name: _plain(number) for name, number in left.items()},
        }

    @property
    def headline(self) -> pd.DataFrame:
        """The rows of the method to believe, by channel."""
        return self.of(self.summary["headline"])

    @property
    def headline_column(self) -> str:
        """The column of `headline` that holds the answer."""
        return column_of(self.summary["headline"])

    @property
    def causal(self) -> bool:
        """Whether the headline method measures cause."""
        return self.summary["headline"] in CAUSAL

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The headline's answer for each channel, with its `evidence`, `reason` and `direction`."""
        method = self.summary["headline"]
        effects = channel_effects(channel_estimates(self._judged, method, self.truth), method)
        reached = rows_of(self.support.reset_index(), method)["reached"]
        return effects.assign(may_harm=may_harm(effects, reached))

    @property
    def lift_tests(self) -> pd.DataFrame | None:
        """The funnel's table of lift tests, or else those entered, with their `low` and `high`."""
        used = self.funnel if self.summary["headline"] == "funnel" else None
        if (tests := used.lift_tests if used else self.entered) is None:
            return None
        margin = Z95 * tests["standard_error"]
        return tests.assign(low=tests["lift"] - margin, high=tests["lift"] + margin)

    @cached_property
    def returns(self) -> pd.DataFrame:
        """Each paid channel's `cost` for a conversion and its `roas`, with `_low` and `_high`."""
        return returns_on_spend(self.effects, self.headline_column)

    @cached_property
    def changes(self) -> pd.DataFrame | None:
        """The headline's answer then and now, by channel, if the last run had that method too."""
        if self.previous is None:
            return None
        method, conversions = self.summary["headline"], self.summary["conversions"]
        return changes_since(self.previous, self.credit, method, conversions)

    @cached_property
    def verdicts(self) -> dict[str, checks.Verdict]:
        """The verdict of each check that applies to this run, by name."""
        summary, method, benchmarks = self.summary, self.summary["headline"], self.benchmarks
        found = (
            checks.adds_up(self.credit, summary["conversions"]),
            checks.truth(channel_estimates(self.credit, method, self.truth), method),
            checks.convergence(self.funnel, summary["diagnostics"]),
            checks.held_out(benchmarks.calibration if benchmarks else None),
            checks.placebos(self.funnel, self.validation),
            checks.validation(self.validation),
            checks.state_count(self.state_counts, summary["states"]),
            checks.benchmarks(benchmarks.table if benchmarks else None),
            checks.agreement(self.credit, method),
            checks.data_quality(self.quality),
            checks.limits(self.funnel, method),
            checks.stability(self.changes, method),
            checks.sampling(self.funnel),
        )
        return {verdict.name: verdict for verdict in found if verdict}

    @cached_property
    def failed_gates(self) -> list[str]:
        """The failed checks that keep this fit from becoming the champion."""
        failed = {
            name for name, verdict in self.verdicts.items() if not (verdict.passed or verdict.minor)
        }
        return [name for name in checks.GATES if name in failed]

    @cached_property
    def budget(self) -> Budget:
        """The recommended budget or the reason for none, with marginal returns and curves."""
        response = self.funnel.response if self.funnel else None
        return recommend(response, self.effects, self.summary["preset"])

    @cached_property
    def experiments(self) -> Experiments:
        """The best test of each channel, the most valuable first, and the channels with none."""
        response = self.funnel.response if self.funnel else None
        value, conversions = self.summary["value"] or 0, self.summary["conversions"]
        order_value = value / conversions if value > 0 else None
        return propose(self.traffic, self.effects, response, order_value)

    def of(self, method: str) -> pd.DataFrame:
        """Return one method's rows by channel; none if it did not run."""
        return rows_of(self.credit, method)


def gather(
    dataset: Dataset,
    settings: Settings,
    *,
    paths: PathResults | None = None,
    selection: Selection | None = None,
    comparison: Comparison | None = None,
    diagnostics: dict[str, float] | None = None,
    funnel: FunnelResults | None = None,
    validation: Validation | None = None,
    untested: str | None = None,
    skipped: dict[str, str] | None = None,
    seconds: dict[str, float] | None = None,
    truth: pd.DataFrame | None = None,
    previous: pd.DataFrame | None = None,
) -> Results:
    """Join the steps' answers. `previous` is the last run's credit table."""
    answers = [step.credit for step in (funnel, comparison, paths) if step is not None]
    credit = credit_table([rows for rows in answers if len(rows)], dataset.spend)
    support = support_table(funnel=funnel and funnel.support, ipw=paths and paths.support)
    reasons = dict(skipped or {}) | (paths.skipped if paths else {})
    if settings.methods:
        credit = credit[credit["method"].isin(settings.methods)].reset_index(drop=True)
        reasons = {name: why for name, why in reasons.items() if name in settings.methods}
    # The sampler falls back on fewer states than were selected if those do not converge.
    states = len(funnel.stages) + 1 if funnel else int(selection.states) if selection else None
    tests = [test.model_dump() for test in settings.funnel.lift_tests]
    times = None if dataset.events is None else dataset.events["timestamp"]
    summary = {
        "users": _plain(dataset.users),
        "events": None if times is None else len(times),
        "conversions": _plain(dataset.conversions),
        "value": _plain(dataset.value),
        "headline": choose_method(credit, support),
        "states": states,
        # A fit that fails its gate never gets here, so there is no "false".
        "converged": True if funnel else None,
        "validation": validation and {"full": validation.full, **validation.summary()},
        "skipped": reasons,
        "seconds": {step: round(float(time), 3) for step, time in (seconds or {}).items()},
        "diagnostics": {name: _plain(number) for name, number in (diagnostics or {}).items()},
        "start": None if times is None else times.min().isoformat(),
        "end": None if times is None else times.max().isoformat(),
        "seed": settings.seed,
        "preset": settings.preset,
        "data": dataset.digest,
        "format": 1,
    }
    return Results(
        credit=credit,
        summary=summary,
        quality=dataset.quality,
        notes=list(paths.notes) if paths else [],
        funnel=funnel,
        state_counts=selection.table if selection else None,
        benchmarks=(
            Benchmarks(comparison.table, comparison.ad_types, comparison.calibration)
            if comparison
            else None
        ),
        truth=truth,
        previous=previous,
        traffic=traffic_of(dataset),
        support=support,
        validation=validation,
        untested=untested,
        entered=pd.DataFrame(tests) if tests else None,
    )


def _plain(number: float | None) -> float | None:
    """Return a number that JSON can hold, whole where it is whole."""
    if number is None or not abs(number) < float("inf"):
        return None
    return int(number) if number == int(number) else float(number)
