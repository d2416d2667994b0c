"""Apply a fitted funnel to new events: stages, the chance to convert, and the lift of an ad."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from attribution_dag.errors import InputError
from attribution_dag.funnel.data.arranging import DAY, Window, arrange, days_since
from attribution_dag.funnel.data.vocabulary import Vocabulary
from attribution_dag.funnel.effects.stages import stage_table, still_here
from attribution_dag.funnel.model.fitted import FittedModel
from attribution_dag.funnel.model.forecast import chance_ahead, final_beliefs
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import scoring_stepper
from attribution_dag.funnel.model.steps import Stepper, user_shards
from attribution_dag.inputs.cells.channels import spelling_key
from attribution_dag.inputs.dataset import Dataset
from attribution_dag.parallel import Mapper, on_threads, one_blas_thread

WEEK = 7


@one_blas_thread
def score(fitted: FittedModel, dataset: Dataset, mapper: Mapper = on_threads) -> pd.DataFrame:
    """Score each user, looking 28 days ahead with no further ads.

    Scores are as of the log's last event, or of the fitted log's if that is later. Nothing else of
    other users changes them.
    """
    model, words, events = Model(fitted.design), fitted.design.vocabulary, dataset.events
    if events is None:
        raise InputError("A path table has no users to score. Supply an event log.")
    paid = events.loc[events["event"].isin(["impression", "click"]), "channel"]
    known = set(map(spelling_key, words.channels))
    if unknown := sorted(c for c in paid.dropna().unique() if spelling_key(c) not in known):
        raise InputError(
            f"The model has never seen the paid channels {', '.join(map(repr, unknown[:5]))}. "
            f"It knows {', '.join(map(repr, words.channels))}. Rename them, or re-fit with them."
        )
    scorer, tables = partial(_score, model, model.coefficients(fitted.vector())), []
    for rows, window in _windows(events, words):
        journeys = arrange(rows, words.event_clock, known=words, window=window)
        parts = mapper(scorer, user_shards(scoring_stepper(journeys, fitted.design)))
        tables.append(pd.concat([journeys.users, pd.concat(parts, ignore_index=True)], axis=1))
    scores = pd.concat(tables, ignore_index=True)
    order = events["user_id"].cat.categories.get_indexer(scores["user_id"])
    return scores.iloc[np.argsort(order)].reset_index(drop=True)


def _windows(
    events: pd.DataFrame, words: Vocabulary
) -> Iterator[tuple[pd.DataFrame, Window | None]]:
    """Yield groups of users' events, each with the days over which they are followed.

    Those are as many days as were fitted, and whole weeks more for a user who has earlier rows.
    """
    if words.event_clock or words.timing is None:
        yield events, None
        return
    timestamp, user = events["timestamp"].to_numpy(), events["user_id"].cat.codes.to_numpy()
    first, fitted_end = np.datetime64(words.timing.first), np.datetime64(words.timing.last)
    as_of = max(timestamp.max(), fitted_end)
    earliest = timestamp[np.flatnonzero(np.diff(user, prepend=-1))]
    # Whole weeks before every event, so that no count of days is negative.
    before = first - WEEK * DAY * int(max((first - earliest.min()) / DAY, 0) // WEEK + 1)
    (start, end, today), began = (
        days_since(before, each, words.timing.date_only).astype(int)
        for each in (np.array([first, fitted_end, as_of]), earliest)
    )
    weeks = np.maximum(-((began - (start + today - end)) // WEEK), 0)
    for more in np.unique(weeks):
        rows = events[(weeks == more)[user]]
        rows = rows.assign(user_id=rows["user_id"].cat.remove_unused_categories())
        yield rows, Window(first + (today - end - WEEK * more) * DAY, as_of)


def _score(model: Model, coefficients: np.ndarray, stepper: Stepper) -> pd.DataFrame:
    steps, words = stepper.pack_everyone(), model.design.vocabulary
    belief = final_beliefs(model, steps, coefficients) * still_here(model, steps)[:, None, None]
    chance = partial(chance_ahead, model, coefficients, belief)
    future = stepper.future(steps)
    without = chance(future)
    lifts = {
        f"lift_{words.ad_types[row].name}": chance(stepper.with_extra_ad(future, row)) - without
        for row in words.served
    }
    shares, converted = belief.sum(1), stepper.journeys.converted
    if words.timing is None:  # Format 1 counted as converted only those who had left for good.
        converted = np.clip(1 - shares.sum(1), 0, 1)
    else:
        shares[converted] = 0
    return stage_table(shares, converted, model.design).assign(conversion_chance=without, **lifts)
