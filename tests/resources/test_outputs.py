"""Output folders are replaced whole."""

from pathlib import Path

import pytest

from attribution_dag import InputError
from attribution_dag.headers import HEADERS
from attribution_dag.settings import Settings
from resources.outputs import Outputs, run_outputs


def publish(folder, text):
    outputs = Outputs(folder, ["first", "second"], b"ours")
    outputs.publish(lambda draft: [(draft / name).write_text(text) for name in outputs.names])


def test_publishing_leaves_other_files_alone_and_refuses_to_replace_a_users_own(tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "second").write_text("mine")
    with pytest.raises(InputError, match="not from an earlier run"):
        publish(tmp_path, "ours 1")
    (tmp_path / "second").unlink()
    publish(tmp_path, "ours 1")
    publish(tmp_path, "ours 2")
    assert [(tmp_path / name).read_text() for name in ("notes", "second")] == ["mine", "ours 2"]
    with pytest.raises(InputError, match="is an input"):
        Outputs(tmp_path, ["first", "second"], b"ours", [tmp_path / "second"])


def test_a_file_that_cannot_be_replaced_brings_the_earlier_ones_back(tmp_path, monkeypatch):
    publish(tmp_path, "ours 1")
    replace = Path.replace

    def refuse_the_second(source, target):
        if source.parent.name == "new" and target.name == "second":
            raise PermissionError("open in a spreadsheet")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse_the_second)
    with pytest.raises(PermissionError):
        publish(tmp_path, "ours 2")
    assert {(tmp_path / name).read_text() for name in ("first", "second")} == {"ours 1"}


def test_a_file_that_cannot_be_removed_brings_the_others_back(tmp_path, monkeypatch):
    outputs, unlink = Outputs(tmp_path, ["first", "second", "third"], b"ours"), Path.unlink
    outputs.publish(lambda draft: [(draft / name).write_text("ours 1") for name in outputs.names])

    def refuse_the_third(file, **options):
        if file.name == "third":
            raise PermissionError("open in a spreadsheet")
        return unlink(file, **options)

    monkeypatch.setattr(Path, "unlink", refuse_the_third)
    with pytest.raises(PermissionError):
        outputs.publish(lambda draft: [(draft / n).write_text("ours 2") for n in outputs.names])
    assert {(tmp_path / name).read_text() for name in outputs.names} == {"ours 1"}


def test_a_kill_between_two_renames_would_leave_the_files_of_one_run(tmp_path, monkeypatch):
    publish(tmp_path, "ours 1")
    replace, seen = Path.replace, []

    def look_and_replace(source, target):
        seen.append({file.name: file.read_text() for file in tmp_path.glob("[fs]*")})
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", look_and_replace)
    publish(tmp_path, "ours 2")
    assert seen == [{"first": "ours 1"}, {"first": "ours 2"}]


def publish_run(folder, extras, *needed):
    outputs = run_outputs(Settings(out=str(folder)), *needed)
    files = dict.fromkeys(outputs.names, b'"headline":') | extras
    outputs.publish(lambda draft: [(draft / name).write_bytes(files[name]) for name in files])
    return outputs.warnings


@pytest.mark.parametrize("name", HEADERS)
def test_an_earlier_runs_folder_does_not_vouch_for_a_file_that_it_never_wrote(tmp_path, name):
    publish_run(tmp_path, {})
    (tmp_path / name).write_text("channel,notes")
    for extras in ({name: HEADERS[name]}, {}):
        (warning,) = publish_run(tmp_path, extras)
        assert name in warning
    with pytest.raises(InputError, match=name):
        publish_run(tmp_path, {name: HEADERS[name]}, name)
    assert (tmp_path / name).read_text() == "channel,notes"


@pytest.mark.parametrize("name", HEADERS)
def test_an_extra_of_ours_is_replaced_or_goes_with_its_run(tmp_path, name):
    for rows in (b"\n1", b"\n2"):
        assert not publish_run(tmp_path, {name: HEADERS[name] + rows})
        assert (tmp_path / name).read_bytes() == HEADERS[name] + rows
    publish_run(tmp_path, {})
    assert not (tmp_path / name).exists()
