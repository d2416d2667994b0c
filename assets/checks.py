"""The question that each asset check asks. The library and the registry give the answers."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from assets.wiring import within
from resources.campaigns import Campaign

Checked = Iterator[dg.Output | dg.AssetCheckResult]

QUESTIONS = {
    "data_quality": {"clean": "Is there nothing that may move the answer?"},
    "posterior": {"converged": "Do the chains agree on every channel's result?"},
    "report": {
        "adds_up": "Does each method's credit add up to the conversions?",
        "convergence": "Did the sampler run with few divergences?",
        "held_out": "Does the model predict the conversions of users that it has not seen?",
        "placebos": "Do invented ads that do nothing get nothing?",
        "validation": "Are planted effects found, and do experiments and the two halves agree?",
        "benchmarks": "Does the model predict as well as the simpler models?",
        "agreement": "Does it agree with the experiment in the log, if there is one?",
        "stability": "Is each channel still within its interval from the last run?",
    },
    "registered_model": {
        "in_mlflow": "Did the run, and its model if it has one, reach MLflow?",
        "champion": "Is this fit the one that `score` uses?",
    },
}


def with_checks(campaign: Campaign, asset: str, *inputs: str) -> dict[str, Any]:
    """Return the arguments of `dg.multi_asset` for one asset of a campaign and its checks.

    `dg.asset` demands a verdict of every check, but one that does not apply must show as skipped.
    """
    key = dg.AssetKey([campaign.name, asset])
    return {
        "name": key.to_python_identifier(),
        "group_name": campaign.name,
        "ins": within(campaign, *inputs)["ins"],
        "outs": {"result": dg.AssetOut(key=key, is_required=False)},
        "check_specs": [
            dg.AssetCheckSpec(name, asset=key, description=question)
            for name, question in QUESTIONS[asset].items()
        ],
        "can_subset": True,
    }


def asked_for(
    context: dg.AssetExecutionContext, *events: dg.Output | dg.AssetCheckResult
) -> Checked:
    """Yield those that the run selected, which may be an asset alone or a check alone."""
    checks = {key.name for key in context.selected_asset_check_keys}
    for event in events:
        if (
            context.selected_asset_keys
            if isinstance(event, dg.Output)
            else event.check_name in checks
        ):
            yield event


def check_result(name: str, passed: bool, finding: str, fatal: bool = False) -> dg.AssetCheckResult:
    severity = dg.AssetCheckSeverity.ERROR if fatal else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(
        check_name=name, passed=bool(passed), severity=severity, metadata={"finding": finding}
    )
