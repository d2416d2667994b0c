"""What the funnel hands to the report, the output files and the tracker."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from attribution_dag.estimate import Estimate


@dataclass(frozen=True)
class Caveat:
    """Something this log cannot identify, and the data that would settle it."""

    channels: list[str]
    finding: str
    remedy: str


@dataclass(frozen=True)
class Response:
    """Change in conversions and revenue if one channel's exposure were scaled, the rest fixed.

    `conversions` and `value` are (draw, channel, multiplier). Multipliers run from 0 to 2 and
    include 1. `limit` is each channel's largest multiplier within the exposure the data has seen.
    These are the joint draws, so at multiplier 0 they give the reported estimate and interval.
    """

    channels: list[str]
    multipliers: np.ndarray
    conversions: np.ndarray
    value: np.ndarray | None
    limit: np.ndarray


@dataclass(frozen=True)
class StageTables:
    """The paper's Tables 4-7 and transition matrices. Every table has `mean`, `low`, `high`.

    parameters:   part (transition, visit, conversion), stage, to_stage, term, sd
    transitions:  exposure ("no ads" or an ad type), stage, to_stage; the chance within `period`
    conversion:   exposure, stage; the chance to convert within `period`

    The last two also have `change_low` and `change_high`, against no ads.
    """

    period: str
    parameters: pd.DataFrame
    transitions: pd.DataFrame
    conversion: pd.DataFrame


@dataclass(frozen=True)
class FunnelResults:
    """The funnel's answers.

    credit:      rows of the credit table for `funnel`, with the baseline
    ad_types:    ad_type, channel, event, ads, credit, credit_low, credit_high, value, last_touch
    touches:     user_id, timestamp, channel, event, credit, credit_low, credit_high, value
    users:       user_id, then one probability for each of `stages` and for "converted"
    over_time:   date, then the share of users in each of `stages` and in "converted" (eq. 14)
    per_user:    measure, mean, sd (the paper's Table 1)
    total:       the conversions that would be lost with every ad off
    total_value: the same in revenue, or None for a log without values
    tables:      None when the stages' own parameters did not converge
    sampled:     how a large log was sampled and weighted, or None
    starting:    stage, mean, low, high: the share of users who begin there
    on_their_way: mean, low, high by `over_time`'s dates: the share in any stage but the first
    support:     channel, reached (its users' conversions), strength (of its randomised evidence)
    lift_tests:  channel, lift, standard_error, start, end, share, as entered. Then, for that test's
                 dates and users: log, log_low, log_high, which use no lift test at all, and result,
                 result_low, result_high, which use every one. None without lift tests

    "Converted" means at least once in the log. An absent id counts in the first stage. `starting`
    and `on_their_way` are None without `tables`, or with one stage.
    """

    stages: list[str]
    credit: pd.DataFrame
    ad_types: pd.DataFrame
    touches: pd.DataFrame
    users: pd.DataFrame
    over_time: pd.DataFrame
    per_user: pd.DataFrame
    total: Estimate
    total_value: Estimate | None
    response: Response
    tables: StageTables | None
    caveats: list[Caveat]
    sampled: str | None
    starting: pd.DataFrame | None = None
    on_their_way: pd.DataFrame | None = None
    support: pd.DataFrame | None = None
    lift_tests: pd.DataFrame | None = None


@dataclass(frozen=True)
class Validation:
    """What the estimator said where the answer is known, in conversions.

    table:               test, channel, expected, found, low, high, passed. `channel` is the real
                         one that a test is about, and is empty for a wholly invented one
    full:                whether every test was asked for, or only the quick placebos
    smallest_detectable: None if no planted effect was clear of zero
    skipped:             the reason for each kind of test that this log did not allow
    """

    table: pd.DataFrame
    full: bool
    smallest_detectable: float | None
    skipped: dict[str, str]

    @property
    def placebos(self) -> pd.DataFrame:
        return self.table[self.table["test"].str.startswith("placebo")]

    @property
    def others(self) -> pd.DataFrame:
        return self.table.drop(self.placebos.index)

    @property
    def doubted(self) -> set[str]:
        """The real channels that failed a test of their own."""
        return set(self.table.loc[~self.table["passed"], "channel"]) - {""}

    def summary(self) -> dict[str, float | None]:
        return {
            "tests": len(self.table),
            "failed": int((~self.table["passed"]).sum()),
            "smallest_detectable": self.smallest_detectable,
        }
