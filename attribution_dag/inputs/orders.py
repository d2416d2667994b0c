"""What the sizes of the orders mean for revenue. A row may sum several, as a path table's do."""

import numpy as np

from attribution_dag.inputs.quality import Ledger, share_of

OUTSIZED = 5  # An outsized row's mean order is this many times the usual one,
LEAST_SHARE = 0.02  # and its excess over usual orders is this share of all revenue.
DOMINANT = 0.2  # Revenue rests on such rows when together they are this share of it.
FEW_ORDERS, FEWEST_ROWS = 30, 20  # The rows that show the spread: the small ones, or the smallest.
WIDEST_SPREAD = 2  # The most standard deviation, over the mean, that larger rows are taken to show.
LARGE_ORDERS = "large orders"


def outsized(value: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Return each outsized row's revenue above usual orders, and 0 for every other row."""
    size, priced = np.abs(value), (value != 0) & (orders > 0)
    if not priced.any():
        return np.zeros(len(value))
    usual = np.quantile(size[priced] / orders[priced], 0.5, method="lower") * orders
    large = priced & (size > OUTSIZED * usual) & (size - usual > LEAST_SHARE * size.sum())
    return np.where(large, size - usual, 0)


def hidden_variance(value: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Estimate the variance of the orders that each row sums, over the square of their mean.

    The mean of n orders varies 1/n as much as they do, so the rows' means show the orders' spread.
    Small rows show it best: between large ones, most of the difference is real. An outsized row
    may hold one huge order, and is taken to.
    """
    excess = outsized(value, orders)
    plain = np.flatnonzero((orders > 0) & (excess == 0))
    shared = 1.0  # As for exponential values, when no two rows can be compared.
    if len(plain) > 1:
        small = max(FEW_ORDERS, np.sort(orders[plain])[:FEWEST_ROWS][-1])
        rows = plain[orders[plain] <= small]
        mean = np.abs(value[rows]).sum() / orders[rows].sum()
        squares = np.sum((value[rows] - mean * orders[rows]) ** 2 / orders[rows])
        # Two fewer than the degrees of freedom, since a variance from few rows is often too small.
        shared = squares / max(len(rows) - 3, 0.5) / mean**2 if mean else 0.0
        shared = min(shared, WIDEST_SPREAD**2) if small > FEW_ORDERS else shared
    share = np.divide(excess, np.abs(value), out=np.zeros(len(value)), where=excess > 0)
    others = np.maximum(orders - 1, 0)
    return others * share**2 + shared * (1 - share) ** 2 * others / np.maximum(orders, 1)


def warn_of_large_orders(value: np.ndarray, orders: np.ndarray, ledger: Ledger) -> None:
    """Warn if a few orders decide the revenue, and so every return on spend."""
    large = outsized(value, orders) > 0
    if not large.any() or (share := np.abs(value[large]).sum() / np.abs(value).sum()) < DOMINANT:
        return
    rows, summed = int(large.sum()), (orders[large] > 1).any()
    noun = "path" if summed else "order"
    subject = f"One {noun} is" if rows == 1 else f"{rows} {noun}s are"
    why = f", at over {OUTSIZED} times the usual value of an order" if summed else ""
    ledger.warn(
        LARGE_ORDERS,
        f"{subject} {share_of(share)} of the revenue{why}. Revenue and ROAS largely show who "
        f"gets the credit for {'it' if rows == 1 else 'them'}. "
        "Counts of conversions are not affected.",
        "Correct any value that is a mistake. Otherwise compare channels by cost per conversion, "
        "or cap the values and run again.",
    )
