"""The table in which every method answers."""

import pandas as pd

BASELINE = "(baseline)"

FIGURES = [
    "credit",
    "credit_low",
    "credit_high",
    "incremental",
    "incremental_low",
    "incremental_high",
    "value",
    "incremental_value",
    "spend",
    "roas",
    "incremental_roas",
    "incremental_value_low",
    "incremental_value_high",
]
COLUMNS = ["method", "channel", *FIGURES, "evidence"]


def credit_table(answers: list[pd.DataFrame], spend: dict[str, float]) -> pd.DataFrame:
    """Stack the methods' rows, leave empty what a method does not give, and add the returns.

    `Results` fills in the evidence, which depends on the checks.
    """
    table = pd.concat(answers or [pd.DataFrame()], ignore_index=True).reindex(columns=COLUMNS)
    table[FIGURES] = table[FIGURES].astype(float)
    table["spend"] = table["channel"].map(spend).astype(float)
    paid = table["spend"].where(table["spend"] > 0)
    table["roas"] = table["value"] / paid
    table["incremental_roas"] = table["incremental_value"] / paid
    return table


def support_table(**by_method: pd.DataFrame | None) -> pd.DataFrame:
    """Stack the methods' `reached` and `strength`, and index them by method and channel."""
    parts = [rows.assign(method=name) for name, rows in by_method.items() if rows is not None]
    table = pd.concat(parts or [pd.DataFrame()], ignore_index=True)
    columns = ["method", "channel", "reached", "strength"]
    return table.reindex(columns=columns).set_index(columns[:2]).astype(float)


def rows_of(credit: pd.DataFrame, method: str | None) -> pd.DataFrame:
    """Return one method's rows of a credit table by channel; none if it did not run."""
    return credit[credit["method"] == method].set_index("channel")
