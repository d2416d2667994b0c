"""How the headline's answer differs from the last run's."""

import pandas as pd

from attribution_dag.answers.evidence import UNKNOWN
from attribution_dag.answers.headline import answered_channels


def changes_since(
    previous: pd.DataFrame, credit: pd.DataFrame, method: str | None, conversions: float
) -> pd.DataFrame | None:
    """Compare a method's answer in two credit tables by channel, if the earlier one has it too.

    `moved` marks a share of conversions outside its earlier interval. Shares are compared,
    because counts rise with nothing more than a longer log.
    """
    then, now = answered_channels(previous, method), answered_channels(credit, method)
    # Credit adds up to a run's conversions, for any method that gives it.
    conversions_then = previous.groupby("method")["credit"].sum().max()
    if then.empty or not conversions_then > 0:
        return None
    table = pd.DataFrame({"before": then["mean"], "now": now["mean"]}).rename_axis("channel")
    table["share_before"] = table["before"] / conversions_then
    table["share_low"] = then["low"] / conversions_then
    table["share_high"] = then["high"] / conversions_then
    table["share_now"] = share = table["now"] / conversions
    table["moved"] = (share < table["share_low"]) | (share > table["share_high"])
    evidence = then.reindex(index=table.index, columns=["evidence"])  # The last release had none.
    table["unknown_before"] = evidence["evidence"] == UNKNOWN
    return table.sort_values(["moved", "now"], ascending=False)
