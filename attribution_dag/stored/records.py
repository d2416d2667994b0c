"""The name under which each kind of record is stored.

Files hold the names on the left, which never change. When a class moves, only the right changes.
"""

from pkgutil import resolve_name

RECORDS = {
    "settings": "settings:Settings",
    "estimate": "estimate:Estimate",
    "dataset": "inputs.dataset:Dataset",
    "data quality": "inputs.quality:Quality",
    "finding": "inputs.quality:Finding",
    "path results": "paths.methods:PathResults",
    "snapshot": "inputs.snapshot:Snapshot",
    "attempt": "pipeline:Attempt",
    "vocabulary": "funnel.data.vocabulary:Vocabulary",
    "timing": "funnel.data.vocabulary:Timing",
    "ad type": "funnel.data.vocabulary:AdType",
    "clicks": "funnel.data.vocabulary:Clicks",
    "journeys": "funnel.data.journeys:Journeys",
    "ads": "funnel.data.journeys:Ads",
    "moments": "funnel.data.journeys:Moments",
    "evidence": "funnel.data.journeys:Evidence",
    "split": "funnel.data.split:Split",
    "background": "funnel.serving.background:Background",
    "serving": "funnel.serving.model:Serving",
    "lifetimes": "funnel.serving.lifetimes:Lifetimes",
    "demand": "funnel.serving.demand:Demand",
    "targeting": "funnel.serving.targeting:Targeting",
    "clock": "funnel.model.design:Clock",
    "scales": "funnel.model.design:Scales",
    "design": "funnel.model.design:Design",
    "fitted model": "funnel.model.fitted:FittedModel",
    "switched off": "funnel.model.counterfactual:SwitchedOff",
    "candidate": "funnel.fit.candidates:Candidate",
    "selection": "funnel.fit.selection:Selection",
    "posterior": "funnel.fit.posterior:Posterior",
    "comparison": "funnel.rivals.comparison:Comparison",
    "funnel results": "funnel.results:FunnelResults",
    "validation": "funnel.results:Validation",
    "caveat": "funnel.results:Caveat",
    "response": "funnel.results:Response",
    "stage tables": "funnel.results:StageTables",
    "experiments": "answers.experiments.proposals:Experiments",
    "model": "stored.model:StoredModel",
}
_NAMES = {f"attribution_dag.{place}": name for name, place in RECORDS.items()}


def name_of(kind: type) -> str:
    """Return the name that a class is stored under."""
    if name := _NAMES.get(f"{kind.__module__}:{kind.__name__}"):
        return name
    raise TypeError(f"A {kind.__name__} cannot be stored. Give it a name in {__name__}.")


def class_of(name: str) -> type:
    """Import a record's class, only now, so that reading a dataset never loads the compiler."""
    if name not in RECORDS:
        raise ValueError(f"{name!r} is not one of our records")
    return resolve_name(f"attribution_dag.{RECORDS[name]}")
