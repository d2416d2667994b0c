"""Revenue's ranges allow for how much orders differ."""

import numpy as np
import pandas as pd
import pytest

from attribution_dag.paths.events import from_table
from attribution_dag.paths.udda import Upstream


def table_of(rng, starts, exposed, spread):
    """After each start, an ad lifts the rate from 5% to 8%. Return the table and its revenue."""
    rows = []
    for start in range(starts):
        for path, people, rate in (
            ([f"s{start}"], 4 * exposed, 0.05),
            ([f"s{start}", "ad"], exposed, 0.08),
        ):
            orders = rng.lognormal(-(spread**2) / 2, spread, rng.binomial(people, rate))
            rows.append((path, len(orders), people - len(orders), 80 * orders.sum()))
    table = pd.DataFrame(rows, columns=["path", "conversions", "nulls", "value"])
    return table, starts * exposed * 0.03 * 80


def revenue_of(table):
    log = from_table(table, [])
    return Upstream(log).lift(log.channels.index("ad"), None).value


@pytest.mark.parametrize(
    ("starts", "exposed", "spread"), [(10, 500, 1.2), (25, 100, 1.2), (10, 500, 0)]
)
def test_a_path_tables_revenue_ranges_are_as_wide_as_fresh_data_varies(starts, exposed, spread):
    rng = np.random.default_rng(0)
    tables = [table_of(rng, starts, exposed, spread) for _ in range(100)]
    mean, low, high = np.transpose([revenue_of(table) for table, _ in tables])
    assert np.mean((low <= tables[0][1]) & (tables[0][1] <= high)) >= 0.9
    assert np.median(mean - low) / 1.96 < 1.5 * mean.std()


def test_a_huge_order_inside_a_path_cannot_make_a_channel_look_sure():
    table, truth = table_of(np.random.default_rng(0), 2, 2000, 0.6)
    table.loc[1, "value"] += 19 * table["value"].sum()
    mean, low, high = revenue_of(table)
    assert low < truth < 10 * truth < mean < high


@pytest.mark.parametrize("method", ["ipw", "udda"])
@pytest.mark.parametrize("buyer", ["impression0", "withheld0"])
def test_a_huge_order_in_a_log_leaves_revenue_unclear_and_conversions_clear(make, method, buyer):
    rows = []
    for event, buyers in ("impression", 120), ("withheld", 40):
        for number in range(400):
            user = f"{event}{number}"
            rows += [(user, 0, "visit"), (user, 1, event, "ad"), (user, 2, "visit")]
            rows += [(user, 3, "conversion", None, 3000 if user == buyer else 1)] * (
                number < buyers
            )
    row = make.cells(make.log(*rows), method).loc["ad"]
    assert row["incremental_low"] > 0
    assert row["incremental_value_low"] < 80 < row["incremental_value_high"]
