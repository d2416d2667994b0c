"""Can the answer be trusted? Each verdict in words, with its evidence and a remedy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from attribution_dag.answers.checks import GROUP_RATIO, Verdict
from attribution_dag.answers.results import Results
from attribution_dag.report import words
from attribution_dag.report.plots import Axis, Plot, axis
from attribution_dag.report.sections import validation
from attribution_dag.report.sections.methods import method_table
from attribution_dag.report.sections.wording import Wording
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
    "conversion_log_likelihood": ("Forecast log-likelihood", 1),
    "conversion_rmse": ("Forecast RMSE", 4),
}
WITHHELD_AT_RANDOM = (
    "These effects hold if ads were withheld at random, with the logged chances.",
    "Confirm that with whoever serves the ads.",
)
NOT_CAUSAL = (
    "No method that measures cause gave an answer, so nothing here says what would be lost "
    "without a channel."
)
FORECAST = "who converts in the log's second half, from its first half"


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
    title, total = "Credit adds up", plural(seen["conversions"], "conversion")
    if verdict.passed:
        return Wording(title, f"Each method that gives credit shares out the {total}.", "")
    finding = f"Credit does not add up to the {total} for: {', '.join(seen['methods'])}."
    return Wording(title, finding, "The fault is in attribution-dag. Please report it.")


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
    if not verdict.passed:
        remedy += " These missed more often than that explains, so they are too narrow here."
    return Wording("Against the true answer", finding + ".", remedy)


def _convergence(verdict: Verdict, results: Results) -> Wording:
    seen = verdict.evidence
    finding = (
        f"{seen['chains']} independent runs of the sampler agree on every channel: R-hat is at "
        f"most {decimal(seen['r_hat'], 3)}, with at least {count(seen['effective_draws'])} "
        f"effective draws and {plural(seen['divergences'], 'divergence')}."
    )
    remedy = "Nothing to do. A fit that does not converge publishes no report."
    # Two states are the fewest.
    fewer = "fewer states (funnel.states)" if results.summary["states"] > 2 else None
    if not seen["stages_converged"]:
        finding += " They do not agree on the stages' own parameters, which are left out."
        remedy = "The channel results stand. For the stages, use more draws (funnel.draws)"
        remedy += f" or {fewer}." if fewer else "."
    if not verdict.passed:
        share = words.percent(seen["divergences"] / seen["draws"])
        remedy = f"With {share} of draws divergent, the ranges may be too narrow. "
        remedy += f"Try {fewer}." if fewer else "Try a longer log, or fewer and broader channels."
    return Wording("Convergence", finding, remedy)


def _held_out(verdict: Verdict, results: Results) -> Wording:
    seen = verdict.evidence
    finding = (
        f"For {count(seen['users'])} users kept out of the fit, the model predicted "
        f"{plural(seen['predicted'], 'conversion')} in the log's second half, and there were "
        f"{count(seen['observed'])}. "
    )
    worst = seen["worst"]
    group = (
        f"group {worst['group']} of {seen['groups']}, coldest first, had "
        f"{count(worst['observed'])} against {count(worst['predicted'])} predicted"
    )
    remedy = (
        "Look for something that the log leaves out, such as a sale, a tracking gap or a "
        "channel. Confirm large decisions with a lift test."
    )
    if not verdict.tested:
        finding += "That is too few to test the model."
        remedy = "A longer or larger log would test it."
    elif seen["total_off"]:
        finding += "That is further off than chance explains."
    elif seen["groups_off"]:
        finding += f"Its groups are further off than chance explains: {group}."
    elif worst["far_off"]:
        finding += f"One part is further off than chance explains: {group}."
        remedy = f"The errors are small beside all conversions, so the fit is kept. {remedy}"
    else:
        finding += (
            f"Of its groups, {group}, which chance can explain."
            if worst["large"]
            else f"No group of them is off by a factor of {GROUP_RATIO}."
        )
        remedy = "Nothing to do. Good prediction is needed, but does not itself prove cause."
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
        finding += "No other number was fitted, so none was compared."
        remedy = "The numbers to try are in funnel.states. Any that the log cannot fit is left out."
    else:
        finding += (
            f"Of the {len(tried)} tried, no other predicts the held-out users clearly better."
        )
        if states == max(tried):
            remedy = "It is also the largest tried, so the real funnel may have finer stages."
    table = _fit_table(results.state_counts, "states", states, "Table 2. State counts")
    return Wording("Number of states", finding, remedy, table=table)


def _benchmarks(verdict: Verdict, results: Results) -> Wording:
    seen = verdict.evidence
    rival = f"“{method_name(seen['best'])}”"
    finding = (
        f"Every model forecast {FORECAST}. On users kept out of the fit, the funnel's error is "
        f"{decimal(seen['rmse'], 4)}, and that of {rival} is {decimal(seen['best_rmse'], 4)}."
    )
    if not verdict.passed:
        remedy = (
            f"{rival} is better by more than chance, so the funnel misses something in this log. "
            "Confirm large decisions with a lift test."
        )
    elif seen["best_rmse"] < seen["rmse"]:
        remedy = "Nothing to do: the gap is within chance, or too small to matter."
    else:
        remedy = "Nothing to do: no simpler model does better."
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
    note += f" The forecast is of {FORECAST}."
    if "logit" in set(fits[key]):
        note += " The logit models conversions alone, so compare it on the forecast."
    columns = [key.capitalize(), *(label for label, _ in measures.values())]
    return Table(title, columns, rows, note)


def _agreement(verdict: Verdict, results: Results) -> Wording:
    seen, said = verdict.evidence, []
    remedy = "Each answers under its own assumptions, so expect them to differ."
    if not verdict.passed:
        said.append(f"The withheld ads contradict the model on {named(seen['apart']['ipw'])}.")
        remedy = "Check that they were withheld at random, then trust them over the model."
    elif verdict.tested:
        said.append(f"The model agrees with the withheld ads on {named(seen['compared'])}.")
    if (widest := seen["widest"]) and widest["most"] - widest["least"] >= 0.5:
        said.append(
            f"The path methods differ most on {named([widest['channel']])}, giving it "
            f"{words.span(widest['least'], widest['most'])} conversions."
        )
        if verdict.passed:
            remedy = "Path methods describe paths and do not measure cause: expect them to differ."
    items = [
        (
            f"{method_name(method)} is outside the range for {named(channels)}.",
            "It is easily misled by targeting, so prefer the headline.",
        )
        for method, channels in seen["apart"].items()
        if method != "ipw"
    ]
    finding = " ".join(said) or "No experiment tests one method against another here."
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
    remedy = "Nothing needs fixing."
    if seen["warnings"]:
        first = "finding" if seen["warnings"] == 1 else f"{seen['warnings']} findings"
        remedy = f"The {'first ' * bool(seen['notes'])}{first} below may move the answer."
    elif seen["notes"]:
        remedy = "Check the choices below: a wrong one would move the answer."
    return Wording("Data quality", finding, remedy, items, table)


def _limits(verdict: Verdict, results: Results) -> Wording:
    title = "What this data cannot tell"
    if not verdict.evidence["causal"]:
        return Wording(title, NOT_CAUSAL, _way_to_cause(results))
    if not results.funnel:
        return Wording(title, *WITHHELD_AT_RANDOM)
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


def _way_to_cause(results: Results) -> str:
    """The funnel's own reason for giving no answer holds the remedy that fits this data."""
    if reason := results.summary["skipped"].get("funnel"):
        return f"The funnel would, but could not run. {reason}"
    return "The funnel would, but was not asked for. Add it to the methods."


def _stability(verdict: Verdict, results: Results) -> Wording:
    finding, remedy = "No channel has moved beyond its earlier range.", "Nothing to do."
    if not verdict.tested:
        finding = "No channel has both a range from the last run and an estimate now."
        remedy = "If channels were renamed, the next run will compare them."
    elif not verdict.passed:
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
    "placebos": validation.placebos,
    "validation": validation.known_answers,
    "state_count": _state_count,
    "benchmarks": _benchmarks,
    "agreement": _agreement,
    "data_quality": _data_quality,
    "limits": _limits,
    "stability": _stability,
    "sampling": _sampling,
}
