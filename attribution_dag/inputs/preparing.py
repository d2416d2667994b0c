"""From events as they were read to the log that the methods see."""

import numpy as np

from attribution_dag.inputs import canonical, screening
from attribution_dag.inputs.canonical import (
    ARRIVAL,
    CLICK,
    CONVERSION,
    IMPRESSION,
    VISIT,
    WITHHELD,
    Log,
)
from attribution_dag.inputs.cells.channels import (
    check_count,
    one_spelling,
    show_choice,
    unpaid_names,
)
from attribution_dag.inputs.cells.times import DAY
from attribution_dag.inputs.orders import warn_of_large_orders
from attribution_dag.inputs.quality import listed, share_of
from attribution_dag.inputs.tables import Reading
from attribution_dag.settings import Settings

USED_AS = ["impressions", "withheld ads", "clicks", "visits", "conversions"]


def prepare(log: Log, name: str, settings: Settings, reading: Reading) -> dict[str, float]:
    """Sort and screen the log in place, and return its cost by channel."""
    ledger = reading.ledger
    screening.keep_period(log, reading)
    _end_date_only_conversions(log, reading)
    log["channel"] = one_spelling(log["channel"], "Channels", ledger)
    check_count(log["channel"], name)
    if "region" in log:
        log["region"] = one_spelling(log["region"], "Regions", ledger)
    for role in log.keys() & {"user_id", "transaction_id"}:
        log[role] = log[role].sorted()
    _settle_arrivals(log, reading)
    canonical.sort(log)
    screening.drop_overlaps(log, reading)
    cost = _cost(log, reading)  # An ad was paid for even if its user is unknown, or a bot.
    screening.drop_missing_ids(log, reading)
    if any(source.table == "conversions" for source in reading.sources):
        screening.reconcile_tables(log, reading)
    screening.drop_repeated_orders(log, reading)
    screening.drop_bots(log, reading)
    screening.weigh_duplicates(log, reading)
    if settings.preset == "paper":
        screening.keep_first_conversions(log, reading)
    if "value" in log:
        _check_values(log["value"][log["event"] == CONVERSION], reading)
    for kind, reason in enumerate(USED_AS):
        for table, rows in screening.table_counts(log, log["event"] == kind, reading).items():
            ledger.use(table, reason, rows)
    return cost


def _end_date_only_conversions(log: Log, reading: Reading) -> None:
    """At midnight, a conversion would come before the same day's touches that led to it."""
    date_only, converts = log["date_only"], log["event"] == CONVERSION
    if (date_only & converts).any() and not date_only[~converts].all():
        log["timestamp"][date_only & converts] += DAY - 1
        reading.ledger.note(
            "dates",
            "Conversions with a date but no time were placed at the end of their day, so "
            "touches that came later on that day may earn credit.",
            "Export their times.",
        )


def _settle_arrivals(log: Log, reading: Reading) -> None:
    """Make each row that names no event a click, or a visit if its channel is unpaid."""
    settings, channels, kinds = reading.settings, log["channel"], log["event"]
    names = np.array(channels.names.to_pylist(), object)
    unpaid = unpaid_names(list(names), settings, reading.ledger)
    if (open_rows := kinds == ARRIVAL).any():
        arrivals = channels[open_rows]
        kinds[open_rows] = arrivals.spread(np.where(unpaid, VISIT, CLICK), np.int8(VISIT))
        seen = arrivals.counts() > 0
        show_choice(names[seen & ~unpaid], names[seen & unpaid], reading.ledger)
    if unpaid.any() and (as_ads := unpaid & (channels[kinds < VISIT].counts() > 0)).any():
        reading.ledger.warn(
            "paid and unpaid",
            f"The event column makes ads of channels that seem unpaid: {listed(names[as_ads])}.",
            "If they cannot be switched off, give their rows the event 'visit'.",
        )


def _check_values(values: np.ndarray, reading: Reading) -> None:
    warn_of_large_orders(np.nan_to_num(values), np.ones(len(values)), reading.ledger)
    if refunds := np.count_nonzero(values < 0):
        reading.ledger.warn(
            "refunds",
            f"Conversions with a negative value: {refunds:,}. They count, and lower the revenue.",
            "If they are refunds, subtract each from its order and remove the row.",
        )
    if 0 < (empty := np.isnan(values).sum()) < len(values):
        reading.ledger.warn(
            "missing values",
            f"Conversions without a value: {empty:,} of {len(values):,}. They add no revenue.",
            "Fill in their values, with 0 where there was none.",
        )


def _cost(log: Log, reading: Reading) -> dict[str, float]:
    if "cost" not in log:
        return {}
    paid = ~np.isnan(log["cost"]) & (log["event"] != WITHHELD)
    channels = log["channel"][paid]
    totals = np.bincount(channels.codes + 1, log["cost"][paid], len(channels.names) + 1)
    if totals[0]:
        reading.ledger.warn(
            "unmatched spend",
            f"Cost of {totals[0]:,.2f} stands on rows without a channel, and is in no spend.",
            "Name the channel on those rows.",
        )
    gaps = np.zeros(len(channels.names))  # Each channel's share of ads that lack their cost.
    for kind in (IMPRESSION, CLICK):
        ads = log["event"] == kind
        priced, unpriced = (log["channel"][ads & rows].counts() for rows in (paid, ~paid))
        gaps = np.maximum(gaps, (priced > 0) * unpriced / np.maximum(priced + unpriced, 1))
    if gaps.any():
        reading.ledger.doubt(
            "missing costs",
            gaps.max(),
            f"Only some ads have a cost in {listed(channels.names.filter(gaps > 0))}: up to "
            f"{share_of(gaps.max())} have none. Unless those were free or the spend is given "
            "apart, spend is too low and ROAS too high.",
            "Fill in the costs, or give each channel's total with --spend.",
        )
    named = zip(channels.names.to_pylist(), totals[1:], channels.counts(), strict=True)
    return {name: float(total) for name, total, rows in named if rows}
