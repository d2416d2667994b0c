"""Runs the path methods that the settings ask for and the data supports."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from attribution_dag.credit import BASELINE
from attribution_dag.errors import Unsupported
from attribution_dag.estimate import Z95
from attribution_dag.inputs.canonical import CONVERSION, WITHHELD
from attribution_dag.methods import PATH_METHODS
from attribution_dag.paths.dda import dda_credit
from attribution_dag.paths.events import from_events, from_table
from attribution_dag.paths.ipw import ipw_lift
from attribution_dag.paths.lift import Lift
from attribution_dag.paths.markov import markov_credit
from attribution_dag.paths.opportunities import Withholding
from attribution_dag.paths.rules import RULES, rule_credit
from attribution_dag.paths.touches import Touches, cut_into_journeys
from attribution_dag.paths.udda import Upstream
from attribution_dag.settings import Settings
from attribution_dag.strength import strength_of

if TYPE_CHECKING:
    from attribution_dag.inputs.dataset import Dataset

_LIFT = [f"incremental{of}{end}" for of in ("", "_value") for end in ("", "_low", "_high")]


@dataclass(frozen=True)
class PathResults:
    """Rows of the credit table, the reason for each method that gave none, and caveats."""

    credit: pd.DataFrame
    skipped: dict[str, str]
    notes: list[str]
    support: pd.DataFrame | None = None
    """For `ipw`: each channel's conversions `reached`, and its experiment's `strength`."""


def path_credit(dataset: Dataset, settings: Settings) -> PathResults:
    """Run every path method that `settings.methods` allows."""
    run, answers, skipped = _Run(dataset, settings), [], {}
    for method in PATH_METHODS:
        if settings.methods and method not in settings.methods:
            continue
        try:
            rows = run.answer(method)
        except Unsupported as reason:
            skipped[method] = str(reason)
            continue
        names = sorted(rows.index, key=lambda name: (name == BASELINE, name))
        answers.append(rows.loc[names].reset_index(names="channel").assign(method=method))
    credit = pd.concat([pd.DataFrame({"method": [], "channel": []}, dtype="str"), *answers])
    if dataset.value is None:
        credit[[column for column in credit if "value" in column]] = np.nan
    support = pd.DataFrame(run.support, columns=["channel", "reached", "strength"])
    return PathResults(credit.reset_index(drop=True), skipped, run.notes, support)


class _Run:
    """What the methods share, built when the first one needs it."""

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.dataset, self.settings = dataset, settings
        self.notes: list[str] = []
        self.support: list[tuple[str, float, float]] = []
        self.lookback = settings.paths.lookback_days or math.inf
        if dataset.events is not None:
            self.log = from_events(dataset.events)
        else:
            self.log = from_table(dataset.paths, set(dataset.unpaid))
            if self.lookback < math.inf:
                self.lookback = math.inf
                self.notes.append("A path table has no times, so the lookback window is not used.")

    @cached_property
    def touches(self) -> Touches:
        return cut_into_journeys(self.log, self.lookback)

    @cached_property
    def converting(self) -> Touches:
        return self.touches.converting()

    def answer(self, method: str) -> pd.DataFrame:
        """Return a method's cells, indexed by channel."""
        if method in RULES:
            if method == "time_decay" and self.dataset.events is None:
                self.notes.append("A path table has no times, so time decay counts a day per step.")
            return self._split(rule_credit(method, self.converting, self.settings.paths))
        if method == "markov":
            return self._split(markov_credit(self.touches, self.settings.paths.markov_order))
        for name in ("touches", "converting"):  # The methods that follow need the memory.
            vars(self).pop(name, None)
        if method == "ipw":
            return self._ipw()
        converted = self.log.user[self.log.kind == CONVERSION]
        if len(np.unique(converted)) == len(self.log.weight):
            remedy = "Add the users who did not convert."
            if self.dataset.events is None:
                remedy = "Add a `nulls` column, with each path's journeys that did not convert."
            raise Unsupported(
                f"Everyone in the data converted, so there are no rates to compare. {remedy}"
            )
        if method == "udda":
            return self._udda()
        rows = dda_credit(self.log, self.lookback, self.settings.seed)
        return rows.set_axis([*self.log.channels, BASELINE])

    def _split(self, split: np.ndarray) -> pd.DataFrame:
        touches = self.converting
        baseline = [o[touches.length == 0].sum() for o in (touches.conversions, touches.value)]
        names = [*touches.channels, BASELINE]
        return pd.DataFrame(np.vstack([split, baseline]), names, ["credit", "value"])

    def _udda(self) -> pd.DataFrame:
        audience = self.settings.audience
        return self._lifts("udda", partial(Upstream(self.log).lift, audience=audience))

    def _ipw(self) -> pd.DataFrame:
        if self.dataset.events is None:
            raise Unsupported(
                "A path table cannot show withheld ads. Supply the event log, with a holdout, "
                "ghost ads or lost auctions as `withheld` rows."
            )
        if not (self.log.kind == WITHHELD).any():
            raise Unsupported(
                "No ad was withheld. Log a holdout, ghost ads or lost auctions as `withheld` rows."
            )
        withholding = Withholding(self.log, self.settings.seed)
        together, joint = withholding.together(), ""
        if together:
            try:
                joint = (
                    " (together they cause {:,.0f} conversions, from {:,.0f} to {:,.0f})".format(
                        *ipw_lift(withholding.opportunities(together)).conversions
                    )
                )
            except Unsupported:
                joint = ""

        def lift(channel: int) -> Lift:
            if channel not in withholding.channels:
                raise Unsupported("it has no `withheld` rows; log a holdout of it")
            if channel in together:
                raise Unsupported(
                    f"the same users had other channels withheld too{joint}; "
                    "draw each channel's holdout separately"
                )
            chances = withholding.opportunities([channel])
            found, reached = ipw_lift(chances), float(chances.conversions @ (chances.depth == 0))
            error = (found.conversions.high - found.conversions.low) / (2 * Z95)
            self.support.append((self.log.channels[channel], reached, strength_of(error, reached)))
            return found

        return self._lifts("ipw", lift)

    def _lifts(self, method: str, lift: Callable[[int], Lift]) -> pd.DataFrame:
        """Ask for each paid channel's lift, and say why any is left empty or is less sure."""
        paid = np.flatnonzero(np.bincount(self.log.channel[self.log.served])).tolist()
        if not paid:
            raise Unsupported(f"There are no ads to measure. {self.dataset.remedy_for_no_ads}")
        rows = pd.DataFrame(np.nan, [self.log.channels[c] for c in paid], _LIFT)
        empty: dict[str, list[str]] = {}
        extrapolated = []
        for channel, name in zip(paid, rows.index, strict=True):
            try:
                found = lift(channel)
            except Unsupported as reason:
                empty.setdefault(str(reason), []).append(name)
                continue
            rows.loc[name] = [*found.conversions, *found.value]
            if found.extrapolated > 0.05:
                extrapolated.append(name)
        reasons = sorted(f"{_some(names)}: {reason}." for reason, names in empty.items())
        if rows["incremental"].isna().all():
            raise Unsupported(" ".join(["No paid channel can be measured.", *reasons]))
        self.notes += [f"{method} leaves empty {reason}" for reason in reasons]
        if extrapolated:
            self.notes.append(
                f"{method} found no comparable controls for some users of {_some(extrapolated)}. "
                "It extrapolates to them, and widens the interval for it."
            )
        return rows


def _some(names: list[str]) -> str:
    """List a few names, and count the rest."""
    shown = ", ".join(sorted(names)[:5])
    return shown if len(names) <= 5 else f"{shown} and {len(names) - 5} more"
