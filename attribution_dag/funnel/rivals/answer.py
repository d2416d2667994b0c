"""A benchmark's answer, which is a point with no interval."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from attribution_dag.credit import BASELINE
from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.effects.credit import membership, valued


class RivalAnswer(NamedTuple):
    """Its measures of fit, its `Forecast`'s errors, and its credit by channel and by ad type."""

    measures: dict[str, float]
    forecast_errors: np.ndarray
    credit: pd.DataFrame
    ad_types: pd.DataFrame


def tabulate(
    journeys: Journeys,
    measures: dict[str, float],
    errors: np.ndarray,
    by_type: np.ndarray,
    lost: np.ndarray,
) -> RivalAnswer:
    """`by_type` is (ad type, 2) credit, and `lost` (channel, 2) conversions and revenue."""
    words = journeys.vocabulary
    shares = np.vstack([membership(words) @ by_type, journeys.totals - by_type.sum(0)])
    credit = pd.DataFrame({"channel": [*words.channels, BASELINE]})
    credit[["credit", "value"]] = shares
    credit[["incremental", "incremental_value"]] = np.vstack([lost, [np.nan, np.nan]])
    ad_types = pd.DataFrame(
        {"ad_type": [ad.name for ad in words.ad_types], "credit": by_type[:, 0]}
    )
    return RivalAnswer(measures, errors, valued(journeys, credit), ad_types.iloc[words.served])
