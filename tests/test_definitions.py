"""What Dagster loads."""

from importlib import import_module

import dagster as dg


def test_the_definitions_load_and_every_asset_is_described_and_in_its_campaign(site):
    defs = import_module("attribution_dag.definitions").defs
    dg.Definitions.validate_loadable(defs)
    specs = defs.resolve_all_asset_specs()
    assert len(specs) == 18
    assert {(spec.key.path[0], spec.group_name) for spec in specs} == {("demo", "demo")}
    assert all(spec.description for spec in specs)
    assert all(spec.deps for spec in specs if spec.key.path[1] != "events")
