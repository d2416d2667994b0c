"""What holds for every path method on any input."""

import subprocess
import sys

import pandas as pd
import pytest

from attribution_dag.methods import PATH_METHODS

SPLITTING = [method for method in PATH_METHODS if method not in ("udda", "ipw")]


def by_cell(results):
    return results.credit.set_index(["method", "channel"]).sort_index()


def assert_reconciles(credit, conversions, value):
    totals = credit.groupby("method")[["credit", "value"]].sum().loc[SPLITTING]
    assert list(totals["credit"]) == pytest.approx([conversions] * len(SPLITTING))
    assert list(totals["value"]) == pytest.approx([value] * len(SPLITTING))
    assert credit["credit"].min() >= 0


@pytest.mark.parametrize("seed", range(6))
def test_totals_reconcile_on_logs(make, seed):
    log = make.random_log(seed, users=[3, 30, 300][seed % 3])
    log.loc[log.index[::5], "value"] *= -1  # Refunds.
    log = pd.concat([log, make.log(("buyer", 0, "conversion", None, 5), ("idle", 0, "visit"))])
    paths = {"lookback_days": [None, 1.5][seed % 2], "markov_order": 1 + seed // 2}
    conversions = (log["event"] == "conversion").sum()
    assert_reconciles(make.results(log, paths=paths).credit, conversions, log["value"].sum())


@pytest.mark.parametrize(("channels", "order"), [(3, 1), (400, 1), (200, 2)])
def test_totals_reconcile_on_tables_with_fractions_and_many_channels(make, channels, order):
    table = make.random_table(1, channels, paths=1500)
    table["conversions"] /= 3
    credit = make.results(table, paths={"markov_order": order}).credit
    assert_reconciles(credit, table["conversions"].sum(), table["value"].sum())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", ["log", "table"])
def test_row_order_and_channel_names_do_not_matter(make, seed, shape):
    names = {"a": "zeta", "b": "=1+1", "c": "Ωmega", "ad0": "z0", "ad1": "y1", "ad2": "x2"}
    frame = make.random_log(seed) if shape == "log" else make.random_table(seed)
    other = frame.sample(frac=1, random_state=seed)
    if shape == "log":
        other["channel"] = other["channel"].replace(names)
    else:
        other["path"] = [" > ".join(names.get(s, s) for s in p.split(" > ")) for p in other["path"]]
    settings = {"audience": 2000, "paths": {"markov_order": 1 + seed}}
    expected = make.results(frame, **settings)
    assert set(expected.skipped) == (set() if shape == "log" else {"ipw"})
    pd.testing.assert_frame_equal(
        by_cell(make.results(other, **settings)),
        by_cell(expected).rename(index=names).sort_index(),
        rtol=1e-9,
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("audience", [None, 3000])
def test_grouped_and_expanded_input_agree(make, seed, audience):
    table = make.random_table(seed)
    grouped, expanded = (make.results(f, audience=audience) for f in (table, make.expanded(table)))
    assert grouped.skipped.pop("ipw") != expanded.skipped.pop("ipw")  # Each has its own remedy.
    assert grouped.skipped == expanded.skipped
    grouped, expanded = by_cell(grouped), by_cell(expanded)
    ends = ["incremental_value_low", "incremental_value_high"]
    pd.testing.assert_frame_equal(
        grouped.drop(columns=ends, errors="ignore"),
        expanded.drop(columns=ends, errors="ignore"),
        rtol=1e-9,
    )
    # Only the log shows that a path's orders are all of one size.
    if ends[0] in grouped:
        assert not (grouped[ends[0]] > expanded[ends[0]]).any()
        assert not (grouped[ends[1]] < expanded[ends[1]]).any()


def test_a_log_of_conversions_alone_is_all_baseline(make):
    results = make.results(make.log(("u", 0, "conversion", None, 3), ("v", 0, "visit")))
    assert set(results.credit["channel"]) == {"(baseline)"}
    assert_reconciles(results.credit, 1, 3)


def test_only_the_methods_asked_for_run(make):
    table = make.random_table(0)
    assert set(make.results(table, methods=["linear", "funnel"]).credit["method"]) == {"linear"}
    results = make.results(table, methods=["funnel"])
    assert results.credit.empty
    assert not results.skipped


def test_path_methods_need_no_compiler():
    code = "import sys, attribution_dag.paths; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_each_skipped_method_asks_for_what_this_data_lacks(make):
    unpaid = make.results(make.table(("direct", 30, 70), ("direct > organic", 20, 30))).skipped
    assert "input.paid" in unpaid["udda"] and "event log" in unpaid["ipw"]
    assert "`nulls`" in make.results(make.table(("a", 30))).skipped["dda"]
    ads = [(f"u{n}", 0, "withheld" if n % 2 else "impression", "a") for n in range(100)]
    few = make.results(make.log(*ads, ("u0", 1, "conversion"))).skipped["ipw"]
    assert "larger log" in few and "withhold more" not in few
