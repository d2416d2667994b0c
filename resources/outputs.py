"""Puts a command's files in a folder: all of them or none, and never over a user's own."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from attribution_dag.errors import InputError
from attribution_dag.headers import HEADERS, has_header
from attribution_dag.inputs import local_files
from attribution_dag.settings import Settings
from resources.home import sync


@dataclass(frozen=True)
class Outputs:
    """Files that are written together. If the first holds `mark`, those there now are ours.

    Making one refuses a folder where writing would fail or destroy something, before any work.

    The mark cannot vouch for `extras`, which an earlier run may not have written, so each is known
    by how it begins. One that is a user's own is left alone, or refused if it is also in `names`.
    One of ours that is not written again is removed, because it describes an earlier run.
    """

    folder: Path
    names: Sequence[str]
    mark: bytes
    inputs: Sequence[Path] = ()
    extras: Sequence[str] = ()

    def __post_init__(self) -> None:
        places = (self.folder, *self.folder.absolute().parents)
        nearest = next(path for path in places if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} is not a writable folder. Choose another --out.")
        if name := next(filter(self._taken, self.names), None):
            raise InputError(
                f"This would replace {self.folder / name}, which is an input or not from an "
                "earlier run. Move it, or choose another --out."
            )

    @property
    def warnings(self) -> list[str]:
        """Say which extras cannot be written."""
        return [
            f"{self.folder / name} is an input or not from an earlier run, so it is left as it is. "
            f"To get this run's {name}, move it or choose another --out."
            for name in filter(self._taken, self.extras)
        ]

    def publish(self, write: Callable[[Path], None]) -> None:
        """Have `write` fill a hidden folder, then rename its files into place."""
        self.folder.mkdir(parents=True, exist_ok=True)
        scratch = self.folder / ".attribution-dag.draft"
        new, old = scratch / "new", scratch / "old"
        with FileLock(self.folder / ".attribution-dag.lock"):
            shutil.rmtree(scratch, ignore_errors=True)
            try:
                new.mkdir(parents=True)
                old.mkdir()
                write(new)
                free = [name for name in self.extras if not self._taken(name)]
                replaced = list(dict.fromkeys([*self.names, *free]))
                written = [name for name in replaced if name in self.names or (new / name).exists()]
                for name in written:
                    sync(new / name)
                for name in replaced:
                    if (self.folder / name).exists():
                        shutil.copy2(self.folder / name, old / name)
                try:
                    self._swap(new, written, replaced)
                except BaseException:  # Windows refuses while a spreadsheet has one of them open.
                    self._restore(new, old, written, replaced)
                    raise
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def _swap(self, new: Path, written: list[str], replaced: list[str]) -> None:
        """The old files go first, so that even a hard kill leaves one run's files only."""
        for name in replaced[1:]:
            (self.folder / name).unlink(missing_ok=True)
        for name in written:
            (new / name).replace(self.folder / name)

    def _restore(self, new: Path, old: Path, written: list[str], replaced: list[str]) -> None:
        for name in reversed(written):
            if not (new / name).exists():
                (self.folder / name).unlink()
        for name in replaced:
            if (old / name).exists() and not (self.folder / name).exists():
                (old / name).replace(self.folder / name)

    def _taken(self, name: str) -> bool:
        """Say whether something of the user's has this name."""
        file, first = self.folder / name, self.folder / self.names[0]
        if not os.path.lexists(file):
            return False
        if not file.is_file() or file.resolve() in {each.resolve() for each in self.inputs}:
            return True
        if name in self.extras:
            return not has_header(file)
        return not (first.is_file() and self.mark in first.read_bytes())


def run_outputs(settings: Settings, *needed: str) -> Outputs:
    """Return the report and the data files of a run. It must be able to write `needed` extras."""
    names = ("summary.json", "credit.csv", "report.html", "touches.parquet", "users.parquet")
    folder = Path(settings.out or "out")
    return Outputs(folder, names + needed, b'"headline":', local_files(settings), list(HEADERS))


def experiment_outputs(folder: Path) -> Outputs:
    """Return the one file of the `experiment` command."""
    name = "experiments.csv"
    return Outputs(folder, [name], HEADERS[name], extras=[name])
