"""What a campaign keeps of each report, for the next to compare with and for `experiment`."""

import os
from contextlib import suppress
from typing import NotRequired, TypedDict

import pandas as pd

from attribution_dag.answers.experiments.proposals import Experiments
from attribution_dag.answers.results import Results
from attribution_dag.errors import InputError
from attribution_dag.stored.codec import Unreadable
from resources.campaigns import same_campaign
from resources.home import home
from resources.store import Store

REPORTS_KEPT = 10


class Published(TypedDict):
    """The value of the `report` asset. It is a plain dict, as it has been since format 1."""

    headline: str | None
    credit: pd.DataFrame
    failed: list[str]
    files: list[str]
    experiments: NotRequired[Experiments]


def remember(store: Store, campaign: str, results: Results) -> None:
    published = Published(
        headline=results.summary["headline"],
        credit=results.credit,
        failed=list(results.failed_gates),
        files=store.snapshot(campaign).settings.input.files,
        experiments=results.experiments,
    )
    store.save(campaign, "report", store.fingerprint(campaign, "report"), published, REPORTS_KEPT)


def previous_credit(store: Store, campaign: str, results: Results) -> pd.DataFrame | None:
    """Find the last run with other data or settings, so that a re-run gives the same report."""
    own, files = (
        store.fingerprint(campaign, "report"),
        store.snapshot(campaign).settings.input.files,
    )
    for key in (key for key in store.keys(campaign, "report") if key != own):
        with suppress(Unreadable):
            earlier: Published = store.load(campaign, "report", key)
            related = same_campaign(campaign, earlier["files"], files)
            if related and earlier["headline"] == results.summary["headline"]:
                return earlier["credit"]
    return None


def last_experiments(campaign: str | None) -> tuple[str, Experiments]:
    """Return the tests that the last run proposed, of this campaign or of any, and whose it was."""
    reports = home().glob(f"campaigns/{campaign or '*'}/assets/report/[!.]*")
    if not (last := max(reports, key=os.path.getmtime, default=None)):
        whose = f"The campaign {campaign!r} has" if campaign else "There is"
        raise InputError(
            f"{whose} no earlier run to work from. Start with `attribution-dag run`, in this "
            "folder or with the same ATTRIBUTION_DAG_HOME."
        )
    name = last.parents[2].name
    with suppress(Unreadable, KeyError):
        return name, Store().load(name, "report", last.name)["experiments"]
    raise InputError(
        f"The last run of {name!r} is from an earlier version, or cannot be read. Run it again."
    )
