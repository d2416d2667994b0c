"""Can the answer be trusted? Each verdict in words, with its evidence and a remedy."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from attribution_dag.answers.checks import Verdict
from attribution_dag.answers.results import Results
from attribution_dag.report import words
from attribution_dag.report.plots import Axis, Plot, axis
from attribution_dag.report.sections.methods import method_table
from attribution_dag.report.words import (
    Cell,
    Rows,
    Table,
    count,
    decimal,
    method_name,
    named,
    plural,
)

FIT_MEASURES = {
    "log_marginal_density": ("Log marginal density", 1),
    "validation_log_likelihood": ("Validation log-likelihood", 1),
    "standard_error": ("S.E. of the gap to the best", 1),
    "conversion_log_likelihood": ("Of conversions only", 1),
    "conversion_rmse": ("Conversion RMSE", 4),
}
UNSEEN_TARGETING = (
    "Ads aimed at people who were about to convert anyway look effective, if whatever they were "
    "aimed by is not in the log.",
    "Before a large decision, hold a random group out of the channel and log its would-be ads as "
    "withheld.",
)
WITHHELD_AT_RANDOM = (
    "These effects hold if ads were withheld at random, with the logged chances.",
    "Confirm that with whoever serves the ads.",
)
NOT_CAUSAL = (
    "No method that measures cause gave an answer, so nothing here says what would be lost "
    "without a channel.",
    "Run the funnel on an event log that includes the people who did not convert.",
)


@dataclass(frozen=True)
class Wording:
    """What is said of a verdict. `items` are further findings, each with its remedy."""

    title: str
    finding: str
    remedy: str
    items: list[tuple[str, str]] = field(default_factory=list)
    table: Table | None = None
    plot: Plot | None = None


@dataclass(frozen=True, kw_only=True)
class Check(Wording):
    """A verdict with its wording. `name` is the same in every run."""

    name: str
    passed: bool
    tested: bool

    @property
    def verdict(self) -> str:
        return "take care" if not self.passed else "passed" if self.tested else "note"


def checks(results: Results) -> list[Check]:
    """Return the checks that apply to this run, those that need attention first.

    That credit adds up goes without saying, so that check is left out unless it fails.
    """
    shown = [check for check in _worded(results) if check.name != "adds_up" or not check.passed]
    return sorted(shown, key=lambda check: (check.passed, not check.tested))


def findings(results: Results) -> dict[str, str]:
    """Return every verdict's finding and remedy as one text, by the check's name."""
    return {check.name: f"{check.finding} {check.remedy}".strip() for check in _worded(results)}


def _worded(results: Results) -> list[Check]:
    return [
        Check(
            **vars(WORDINGS[name](verdict, results)),
            name=name,
            passed=verdict.passed,
            tested=verdict.tested,
        )
        for name, verdict in results.verdicts.items()
    ]


def _adds_up(verdict: Verdict, results: Results) -> Wording:
    seen = verdict.evidence
    methods = ", ".join(seen["methods"]) or "No method"
    finding = f"{methods} misses the {seen['conversions']:,} conversions."
    remedy = "" if verdict.passed else "The fault is in attribution-dag. Please report it."
    return Wording("Credit adds up", finding, remedy)


def _truth(verdict: Verdict, results: Results) -> Wording:
    seen = verdict.evidence
    finding = (
        f"This campaign is simulated, so its true answer is known. The range holds it for "
        f"{seen['held']} of {plural(seen['channels'], 'channel')}. On average the estimate is "
        f"off by {plural(seen['error'], 'conversion')}"
    )
    if seen["last_touch_error"] is not None:
        finding += f", and last touch by {count(seen['last_touch_error'])}"
    remedy = "A 95% range should miss about one time in twenty."
    return Wording("Against the true answer", finding + ".", remedy)


def _convergence(verdict: Verdict, results: Results) -> Wording:
    seen = verdict.evidence
    finding = (
        f"{seen['chains']} independent runs of the sampler agree on every channel: R-hat is at "
        f"most {decimal(seen['r_hat'], 3)}, with at least {count(seen['effective_draws'])} "
        f"effective draws and {plural(seen['divergences'], 'divergence')}."
    )
    remedy = "Nothing to do. A fit that does not converge publishes no report."
    if not verdict.passed:
        remedy = "So many divergences can narrow the ranges. Try fewer states (funnel.states)."
    elif not seen["stages_converged"]:
        finding += " They do not agree on the stages' own parameters, which are left out."
        remedy = "The channel results stand. For the stages, use fewer states or more draws."
    return Wording("Convergence", finding, remedy)


def _held_out(verdict: Verdict, results: Results) -> Wording:
    seen = verdict.evidence
    finding = (
        f"For {count(seen['users'])} users kept out of the fit, the model predicted "
        f"{plural(seen['predicted'], 'conversion')} in the log's second half, and there were "
        f"{count(seen['observed'])}. "
    )
    if verdict.passed:
        finding += "No group of them is far off."
        remedy = "Nothing to do. Good prediction is needed, but does not itself prove cause."
    else:
        finding += "In total or in some groups, it is further off than chance explains."
        remedy = (
            "Look for something that the log leaves out, such as a sale, a tracking gap or a "
            "channel. Confirm large decisions with a lift test."
        )
    assert results.benchmarks
    plot = _calibration_plot(results.benchmarks.calibration)
    return Wording("Predictions for unseen users", finding, remedy, plot=plot)


def _calibration_plot(groups: pd.DataFrame) -> Plot:
    plot = Plot(
        "Conversions per 100 held-out users",
        Axis(-0.5, len(groups) - 0.5, []),
        axis(100 * groups[["predicted", "observed"]]),
        "users by stage at halfway, coldest first",
        [("curve", "predicted"), ("today", "observed")],
    )
    plot.line("curve", np.arange(len(groups)), 100 * groups["predicted"])
    for place, rate in enumerate(groups["observed"]):
        plot.dot("today", place, 100 * rate)
    return plot


def _state_count(verdict: Verdict, results: Results) -> Wording:
    states, selected, tried = (verdict.evidence[key] for key in ("states", "selected", "tried"))
    finding = f"The model has {states} states, counting “converted”. "
    remedy = "Nothing to do."
    if not verdict.passed:
        finding += (
            f"The evidence favoured {selected}, but that fit did not converge. "
            "The held-out users accept both."
        )
        remedy = "More users or more draws (funnel.draws) may settle the favoured model."
    elif len(tried) == 1:
        finding += "No other number was fitted."
        remedy = "To compare others, list them in funnel.states."
    else:
        finding += f"Of the {len(tried)} tried, it is the simplest that the evidence allows."
        if states == max(tried):
            remedy = "It is also the largest tried, so the real funnel may have finer stages."
    table = _fit_table(results.state_counts, "states", states, "Table 2. State counts")
    return Wording("Number of states", finding, remedy, table=table)


def _benchmarks(verdict: Verdict, results: Results) -> Wording:
    seen = verdict.evidence
    finding = (
        f"The funnel's error in predicting who converts is {words.figure(seen['rmse'])}. The best "
        f"simpler model ({method_name(seen['best'])}) has {words.figure(seen['best_rmse'])}."
    )
    remedy = "Nothing to do: no simpler model predicts clearly better."
    if not verdict.passed:
        remedy = (
            "A simpler model predicts better. It may be using the way that ads follow keen users, "
            "which is not an effect. A lift test would settle it."
        )
    assert results.benchmarks
    table = _fit_table(results.benchmarks.table, "model", "funnel", "Table 3. Benchmarks")
    return Wording("Against simpler models", finding, remedy, table=table)


def _fit_table(fits: pd.DataFrame, key: str, chosen: object, title: str) -> Table:
    """Tables 2 and 3: measures of fit, with the chosen row marked."""
    measures = {name: shown for name, shown in FIT_MEASURES.items() if name in fits}
    rows: Rows = []
    for fit in fits.to_dict("records"):
        tone = "total" if fit[key] == chosen else ""
        figures = [decimal(fit[name], places) for name, (_, places) in measures.items()]
        rows.append([Cell(text, tone=tone) for text in [method_name(str(fit[key])), *figures]])
    note = "Higher densities and likelihoods are better, and a lower RMSE. Bold is the model used."
    if key == "model":
        note += " The logit models conversions alone, so compare it on the last two columns."
    columns = [key.capitalize(), *(label for label, _ in measures.values())]
    return Table(title, columns, rows, note)


def _agreement(verdict: Verdict, results: Results) -> Wording:
    items = [
        (
            f"{method_name(method)} is outside the range for {named(channels)}.",
            "It rests on an experiment, so take the gap seriously."
            if method == "ipw"
            else "It is easily misled by targeting, so prefer the headline.",
        )
        for method, channels in verdict.evidence["apart"].items()
    ]
    finding = "Each method answers under its own assumptions."
    if (widest := verdict.evidence["widest"]) and widest["most"] - widest["least"] >= 0.5:
        finding = (
            f"The path methods differ most on {named([widest['channel']])}, giving it "
            f"{words.span(widest['least'], widest['most'])} conversions."
        )
    remedy = (
        "Rules, Markov and Shapley describe paths and do not measure cause: expect them to differ."
        if verdict.passed
        else "Check that the withheld ads were chosen at random, then trust them over the model."
    )
    table = method_table(results) if results.funnel else None
    return Wording("Where the methods disagree", finding, remedy, items, table)


def _data_quality(verdict: Verdict, results: Results) -> Wording:
    seen, quality = verdict.evidence, results.quality
    finding = f"{plural(seen['read'], 'row')} read, "
    if seen["set_aside"]:
        finding += f"{count(seen['used'])} used and {count(seen['set_aside'])} set aside."
    else:
        finding += "and all were used."
    items = [(found.message, found.remedy) for found in quality.findings]
    rows = [[*row[:-1], count(row[-1])] for row in quality.rows.itertuples(index=False)]
    table = Table("Every row", ["Table", "Outcome", "Reason", "Rows"], rows, labels=3)
    remedy = "Nothing needs fixing." if verdict.passed else "These findings may move the answer."
    return Wording("Data quality", finding, remedy, items, table)


def _limits(verdict: Verdict, results: Results) -> Wording:
    title = "What this data cannot tell"
    if not verdict.evidence["causal"]:
        return Wording(title, *NOT_CAUSAL)
    if not results.funnel:
        return Wording(title, *(WITHHELD_AT_RANDOM if verdict.passed else UNSEEN_TARGETING))
    if verdict.passed:
        finding = "Every channel has a large enough holdout or lift test behind its estimate."
        if unknown := named(results.summary["unknown"]):
            finding += f" The effect of {unknown} is still unknown."
            return Wording(title, finding, "A larger or longer test would tell more.")
        return Wording(title, finding, "Nothing to do.")
    items = []
    for caveat in results.funnel.caveats:
        some = 0 < len(caveat.channels) < len(results.funnel.response.channels)
        about = f"For {named(caveat.channels, 8)}: " if some else ""
        items.append((about + caveat.finding, caveat.remedy))
    finding = "Part of the answer rests on assumptions that this log cannot test."
    return Wording(title, finding, "Other data would settle it.", items)


def _stability(verdict: Verdict, results: Results) -> Wording:
    finding, remedy = "No channel has moved beyond its earlier range.", "Nothing to do."
    if not verdict.passed:
        finding = f"{named(verdict.evidence['moved'])} moved beyond the earlier range."
        remedy = "Look for a change in creative, targeting or tracking before acting on it."
    return Wording("Since the last run", finding, remedy)


def _sampling(verdict: Verdict, results: Results) -> Wording:
    assert results.funnel and results.funnel.sampled
    remedy = "Nothing to do: the weights make the results speak for the whole log."
    return Wording("A large log was sampled", results.funnel.sampled, remedy)


WORDINGS = {
    "adds_up": _adds_up,
    "truth": _truth,
    "convergence": _convergence,
    "held_out": _held_out,
    "state_count": _state_count,
    "benchmarks": _benchmarks,
    "agreement": _agreement,
    "data_quality": _data_quality,
    "limits": _limits,
    "stability": _stability,
    "sampling": _sampling,
}
