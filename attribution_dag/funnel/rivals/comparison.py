"""The paper's benchmarks on the same split and measures: Table 3, and their columns of Table 8."""

from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.data.split import Split
from attribution_dag.funnel.effects.ad_credit import ad_credit
from attribution_dag.funnel.fit.candidates import fit_design, held_out_panel
from attribution_dag.funnel.fit.failures import FitFailed
from attribution_dag.funnel.fit.forecasts import gap_error
from attribution_dag.funnel.fit.selection import Selection
from attribution_dag.funnel.fit.subsample import MOST_STEPS, draw_panel, whole_log_density
from attribution_dag.funnel.model.counterfactual import switch_off
from attribution_dag.funnel.model.design import Design
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.funnel.rivals.answer import RivalAnswer, tabulate
from attribution_dag.funnel.rivals.calibration import calibration
from attribution_dag.funnel.rivals.logit import fit_logit
from attribution_dag.parallel import Mapper, on_threads, one_blas_thread
from attribution_dag.settings import Settings

BROKE_DOWN = "Its fit broke down numerically on this data. No other method depends on it."


@dataclass(frozen=True)
class Comparison:
    """`table` has each model's measures, and `credit` and `ad_types` the benchmarks' answers.

    `rmse_gap_error` in `table` is the standard error of a model's gap to the funnel's RMSE.
    `calibration` has held-out users, grouped by their stage halfway through the log, with the
    conversions a user that the chosen model expected of them afterwards, and those observed.
    `skipped` has the reason for each benchmark that could not be fitted.
    """

    table: pd.DataFrame
    credit: pd.DataFrame
    ad_types: pd.DataFrame
    calibration: pd.DataFrame
    skipped: dict[str, str]


@one_blas_thread
def compare_models(
    journeys: Journeys,
    split: Split,
    selection: Selection,
    settings: Settings,
    mapper: Mapper = on_threads,
) -> Comparison:
    """Fit each benchmark that was asked for: measures on the split, credit on all users."""
    chosen, simpler = selection.chosen, partial(_fit_simpler, journeys, split, settings, mapper)
    alike = replace(chosen.design, heterogeneous=False)
    stepper = stepper_for(journeys, chosen.design)
    fits = {
        "logit": partial(fit_logit, journeys, split, held_out_panel(stepper, split, settings.seed)),
        "latent_class": partial(simpler, replace(alike, stages=3, dynamic=False)),
        "funnel_no_het": partial(simpler, alike),
    }
    answers, skipped = {}, {}
    for name in (name for name in fits if not settings.methods or name in settings.methods):
        try:
            answers[name] = fits[name]()
        except FitFailed as reason:
            # The other two have no states to drop.
            skipped[name] = str(reason) if name == "funnel_no_het" else BROKE_DOWN
    measures = {name: answer.measures for name, answer in answers.items()}
    errors = {name: answer.forecast_errors for name, answer in answers.items()}
    measures["funnel"], errors["funnel"] = chosen.measures, chosen.forecast_errors
    gaps = [gap_error(each, chosen.forecast_errors) for each in errors.values()]
    table = pd.DataFrame([{"model": name, **values} for name, values in measures.items()])
    return Comparison(
        table.assign(rmse_gap_error=gaps),
        _stacked({name: answer.credit for name, answer in answers.items()}, "channel"),
        _stacked({name: answer.ad_types for name, answer in answers.items()}, "ad_type"),
        calibration(
            stepper, chosen, draw_panel(stepper, split.held_out, MOST_STEPS, settings.seed)
        ),
        skipped,
    )


def _fit_simpler(
    journeys: Journeys, split: Split, settings: Settings, mapper: Mapper, design: Design
) -> RivalAnswer:
    """Return the answer of a simpler funnel, at its mode."""
    fit, words = fit_design(journeys, design, split, settings, mapper), journeys.vocabulary
    model, stepper = Model(design), stepper_for(journeys, design)
    mode = whole_log_density(stepper, model, fit.mode, settings.seed, mapper)[1][None]
    lost = switch_off(stepper, model, mode, mapper)
    visits = words.caused_visits.mean[:, None] * lost.visits_worth[:-1]
    by_type = ad_credit(stepper, model, mode, mapper).by_type[:, 0]
    by_type += words.marks("click")[:, None] * visits[words.channel_of]
    carry_over, _ = lost.draws[:, :-1, 0]
    return tabulate(journeys, fit.measures, fit.forecast_errors, by_type, carry_over + visits)


def _stacked(tables: dict[str, pd.DataFrame], key: str) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame(columns=["method", key, "credit"])
    return pd.concat(
        [table.assign(method=name) for name, table in tables.items()], ignore_index=True
    )
