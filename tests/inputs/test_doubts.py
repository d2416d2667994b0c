"""A finding says what it may do to the answer, and is a warning if that is much."""

import numpy as np
import pandas as pd
import pytest

from attribution_dag.inputs import from_frame
from attribution_dag.settings import Settings
from tests.funnel.logs import shop

LOG = shop()
SALES, VIDEO = LOG[LOG["event"] == "conversion"], LOG[LOG["channel"] == "video"]


def found(frame, kind):
    findings = from_frame(frame, Settings()).quality.findings
    return " ".join(f"{each.level}: {each.message}" for each in findings if each.kind == kind)


@pytest.mark.parametrize(
    ("copies", "level", "effect"),
    [
        (SALES, "warning", "50% of the conversions and 50% of the revenue"),
        (VIDEO, "warning", "50% of the ads of 'video'"),
        (VIDEO[:1], "note", "0.2% of the ads of 'video'"),
        (LOG[LOG["event"] == "visit"], "note", "change little"),
    ],
)
def test_duplicates_are_weighed(copies, level, effect):
    text = found(pd.concat([LOG, copies]), "duplicates")
    assert text.startswith(level) and effect in text


def test_equal_ads_with_bare_dates_are_no_alarm():
    dated = LOG.assign(timestamp=LOG["timestamp"].dt.strftime("%Y-%m-%d"))
    assert found(dated, "duplicates").startswith("note")


def test_a_duplicate_that_its_transaction_id_removed_is_not_said_to_be_kept():
    log = LOG.assign(transaction_id=LOG["user_id"].where(LOG["event"] == "conversion"))
    assert not found(pd.concat([log, log.loc[SALES.index]]), "duplicates")


@pytest.mark.parametrize(("rows", "level"), [(1, "note"), (100, "warning")])
def test_missing_costs_and_stray_values_are_weighed(rows, level):
    log = LOG.assign(cost=np.where(LOG["channel"] == "video", 0.1, np.nan))
    log.loc[VIDEO.index[:rows], ["cost", "value"]] = np.nan, 5.0
    costs, values = found(log, "missing costs"), found(log, "values")
    assert costs.startswith(level) and "ROAS too high" in costs
    assert values.startswith(level) and "revenue are too low" in values


@pytest.mark.parametrize(
    ("orders", "times", "text"),
    [(1, 0.1, ""), (1, 19, "warning: One order is 95%"), (3, 3, "warning: 3 orders are 90%")],
)
def test_orders_that_decide_the_revenue(orders, times, text):
    log = LOG.copy()
    log.loc[SALES.index[:orders], "value"] = times * LOG["value"].sum()
    assert found(log, "large orders")[: len(text) or None] == text


def test_a_path_is_outsized_by_its_mean_order_and_not_by_its_total():
    table = pd.DataFrame({"path": ["a", "b", "a > b"], "conversions": [950, 30, 20]})
    table["value"] = 80.0 * table["conversions"]
    assert not found(table, "large orders")
    table.loc[0, "value"] += 19 * table["value"].sum()
    assert found(table, "large orders").startswith("warning: One path is 99.8%")
