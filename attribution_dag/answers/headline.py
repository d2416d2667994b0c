"""Which method to believe, which of its columns is the answer, and what it says of each channel."""

import numpy as np
import pandas as pd

from attribution_dag.answers.evidence import UNKNOWN
from attribution_dag.credit import BASELINE, rows_of
from attribution_dag.methods import BY_PRECEDENCE, CAUSAL, LIFTS


def choose_method(credit: pd.DataFrame, support: pd.DataFrame) -> str | None:
    """Return the most credible method that answered in this credit table.

    `support` has the `strength` of the randomised evidence, by method and channel.
    """
    answered = set(credit.dropna(subset=["credit", "incremental"], how="all")["method"])
    ranked = [name for name in BY_PRECEDENCE if name in answered]
    if not (support.query("method == 'ipw'")["strength"] >= 1).any():
        ranked.sort(key=lambda name: name == "ipw")  # A few withheld ads are no experiment.
    return next(iter(ranked), None)


def column_of(method: str | None) -> str:
    """Return the column of the credit table that holds a method's answer."""
    return "incremental" if method in LIFTS else "credit"


def answered_channels(credit: pd.DataFrame, method: str | None) -> pd.DataFrame:
    """Return a method's rows for the channels it answered on, with its `mean`, `low` and `high`."""
    return _answers(credit, method).dropna(subset="mean")


def _answers(credit: pd.DataFrame, method: str | None) -> pd.DataFrame:
    column, rows = column_of(method), rows_of(credit, method).drop(BASELINE, errors="ignore")
    return rows.assign(mean=rows[column], low=rows[f"{column}_low"], high=rows[f"{column}_high"])


def channel_estimates(
    credit: pd.DataFrame, method: str | None, truth: pd.DataFrame | None
) -> pd.DataFrame:
    """Return the method's rows by channel, with `mean`, `low`, `high`, `last_touch` and `truth`.

    A channel that a causal method left empty stays, as one whose effect is unknown.
    """
    table = (_answers if method in CAUSAL else answered_channels)(credit, method).sort_index()
    table["last_touch"] = rows_of(credit, "last_touch")["credit"].reindex(table.index)
    known = None if truth is None else truth.set_index("channel")["incremental"]
    table["truth"] = np.nan if known is None else known.reindex(table.index)
    return table


def channel_effects(estimates: pd.DataFrame, method: str | None) -> pd.DataFrame:
    """Add a `direction` to estimates with their evidence, and put them in the order shown.

    The direction is helps, harms or unclear. An unclear channel is either unknown, or known to add
    little or nothing. A method that does not measure cause can tell none of these, and describes.
    """
    table, unknown = estimates.assign(direction="describes"), estimates["evidence"] == UNKNOWN
    if method in CAUSAL:
        signs = [~unknown & (table["low"] > 0), ~unknown & (table["high"] < 0)]
        table["direction"] = np.select(signs, ["helps", "harms"], "unclear")
    # An unclear channel's estimate would rank noise, so those go by what last touch claims.
    unclear = table["direction"] == "unclear"
    size = table["mean"].mask(unclear, table["last_touch"])
    return table.iloc[np.lexsort([-size, unknown, unclear])]
