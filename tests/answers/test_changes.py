"""The answer against that of the last run."""

from dataclasses import replace

import numpy as np

from attribution_dag.credit import FIGURES


def test_a_change_is_a_share_outside_its_earlier_interval(three):
    earlier = three.credit.copy()
    earlier[FIGURES] /= 2  # Half the log, and the same shares.
    assert not replace(three, previous=earlier).changes["moved"].any()

    search = earlier["channel"] == "search"
    earlier.loc[search, ["incremental", "incremental_low", "incremental_high"]] /= 2
    earlier["channel"] = earlier["channel"].replace("display", "radio")
    changes = replace(three, previous=earlier).changes

    assert list(changes.index[changes["moved"]]) == ["search"]
    assert np.isnan(changes.loc["display", "before"]) and np.isnan(changes.loc["radio", "now"])
    assert replace(three, previous=earlier[earlier["method"] != "funnel"]).changes is None
