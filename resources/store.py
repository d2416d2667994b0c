"""Stored assets, filed under a fingerprint of the data, settings and code that made them.

A step finds only the inputs that belong to the current events, so an old posterior can never meet
new data, and finding its own value there means that nothing has changed.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

import attribution_dag
from attribution_dag.errors import InputError, NewerFormat
from attribution_dag.inputs.snapshot import Snapshot
from attribution_dag.pipeline import CANDIDATES, Attempt, Attempts, attempt
from attribution_dag.settings import Settings
from attribution_dag.stored import codec
from resources.home import folder, sync

if TYPE_CHECKING:  # `experiment` reads the store, and must not wait for Dagster.
    import dagster as dg

KEPT = 3
NOT_IN_THE_NUMBERS = {"campaign", "out", "reuse", "refit", "input"}  # The digest covers the input.
USE_PATH_SETTINGS = {"path_credit", "report"}


@cache
def _code() -> str:
    digest = hashlib.sha256()
    library = Path(attribution_dag.__file__).parent
    for file in sorted(library.rglob("*.py")):
        if file.relative_to(library).parts[0] not in ("cli", "report", "simulation"):
            digest.update(file.read_bytes())
    return " ".join([digest.hexdigest(), *map(version, ("numpy", "scipy", "numba"))])


def campaign_and_asset(context: dg.AssetExecutionContext) -> tuple[str, str]:
    """Name the asset under way. `context.asset_key` fails in a run of one of its checks alone."""
    campaign, asset = context.assets_def.node_keys_by_output_name["result"].path
    return campaign, asset


def campaign_lock(campaign: str) -> FileLock:
    """Whoever holds this may write the campaign's state. A killed process lets go of it."""
    return FileLock(folder("campaigns", campaign) / "lock", thread_local=False)


class Store(ExitStack):
    """One run's access to stored assets. Runs of the same campaign take turns."""

    def __init__(self) -> None:
        super().__init__()
        self._locked: set[str] = set()
        self._loaded: dict[Path, Any] = {}

    def lock(self, campaigns: Iterable[str], waiting: Callable[[str], None]) -> None:
        """Hold the campaigns until the run ends. A fixed order rules out deadlock."""
        for campaign in sorted(set(campaigns) - self._locked):
            lock = campaign_lock(campaign)
            try:
                self.enter_context(lock.acquire(blocking=False))
            except Timeout:
                waiting(f"Waiting for another run of {campaign} to finish")
                self.enter_context(lock.acquire())
            self._locked.add(campaign)

    def snapshot(self, campaign: str) -> Snapshot:
        """Return the events last materialized, which every other asset follows."""
        for key in self.keys(campaign, "events")[:1]:
            with suppress(codec.Unreadable):
                if isinstance(newest := self.load(campaign, "events", key), Snapshot):
                    return newest
        raise _missing(campaign, "events")

    def fingerprint(self, campaign: str, asset: str) -> str:
        """Hash all that an asset's value for the current events depends on."""
        snapshot = self.snapshot(campaign)
        unused = set() if asset in USE_PATH_SETTINGS else {"paths"}
        unused |= set() if asset == "validation" else {"validation"}
        settings = snapshot.settings.model_dump(exclude=NOT_IN_THE_NUMBERS | unused)
        text = json.dumps([_code(), snapshot.dataset.digest, settings], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:20]

    def cached[T](
        self, context: dg.AssetExecutionContext, step: Callable[[Settings], T]
    ) -> Attempt[T]:
        """Attempt an asset's step with the current settings, unless that is stored already.

        The asset's metadata gets the time and whether it was reused, or why it was skipped.
        """
        campaign, asset = campaign_and_asset(context)
        settings, key = self.snapshot(campaign).settings, self.fingerprint(campaign, asset)
        stored: Attempt[T] | None = None
        if settings.reuse:
            with suppress(codec.Unreadable):
                stored = self.load(campaign, asset, key)
        if stored:
            made = stored
            os.utime(_shelf(campaign, asset) / key)  # It counts as the newest again.
        else:
            made = attempt(lambda: step(settings))
            self.save(campaign, asset, key, made)
        timing = {"seconds": made.seconds, "reused": made is stored}
        context.add_output_metadata({"skipped": made.skipped} if made.skipped else timing, "result")
        return made

    def current(self, campaign: str, asset: str) -> Any:
        """Return an asset's value for the current events, or refuse and name it."""
        if asset == "events":
            return self.snapshot(campaign)
        try:
            return self.load(campaign, asset, self.fingerprint(campaign, asset))
        except codec.Unreadable as why:
            raise _missing(campaign, asset) from why

    def attempts(self, campaign: str) -> Attempts:
        """Return every step's value for the current events."""
        fits = {states: self.current(campaign, name) for states, name in CANDIDATES.items()}
        others = [field.name for field in fields(Attempts) if field.name != "candidates"]
        return Attempts(candidates=fits, **{name: self.current(campaign, name) for name in others})

    def save(self, campaign: str, asset: str, key: str, value: Any, kept: int = KEPT) -> None:
        """Store a value whole or not at all, and drop the asset's oldest."""
        shelf = _shelf(campaign, asset)
        _refuse_newer(shelf)
        draft = shelf / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            codec.write(value, draft)
            for file in draft.iterdir():
                sync(file)
            shutil.rmtree(shelf / key, ignore_errors=True)
            draft.rename(shelf / key)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self._loaded[shelf / key] = value
        for old in [other for other in self.keys(campaign, asset) if other != key][kept - 1 :]:
            shutil.rmtree(shelf / old)

    def load(self, campaign: str, asset: str, key: str) -> Any:
        """Return a stored value, or raise `codec.Unreadable`."""
        place = _shelf(campaign, asset) / key
        if place not in self._loaded:
            self._loaded[place] = codec.read(place)
        return self._loaded[place]

    def keys(self, campaign: str, asset: str) -> list[str]:
        """Return the keys of an asset's stored values, the newest first."""
        places = _shelf(campaign, asset).glob("[!.]*")
        return [place.name for place in sorted(places, key=os.path.getmtime, reverse=True)]


def _shelf(campaign: str, asset: str) -> Path:
    return folder("campaigns", campaign, "assets", asset)


def _refuse_newer(shelf: Path) -> None:
    """Saving drops older values, and must never drop one that a later release wrote."""
    for file in shelf.glob("[!.]*/value.json"):
        with suppress(OSError, json.JSONDecodeError, UnicodeError, LookupError, TypeError):
            if (found := json.loads(file.read_bytes())["format"]) > codec.FORMAT:
                raise NewerFormat(file.parent, found, codec.FORMAT)


def _missing(campaign: str, asset: str) -> InputError:
    return InputError(
        f"{campaign}/{asset} has no value for the current events, settings and version. "
        "Materialize it first, or materialize all."
    )
