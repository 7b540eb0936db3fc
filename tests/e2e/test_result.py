"""A result stands alone, and survives what happens to files."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from driver import Sonde


@pytest.fixture(scope="module")
def original(workload, tmp_path_factory):
    """A result whose program and cache are gone."""
    sonde = Sonde(tmp_path_factory.mktemp("result"))
    program = shutil.copy(workload("phases.c"), sonde.directory)
    result = sonde.record("--", program)
    os.remove(program)
    shutil.rmtree(sonde.cache)
    return result


@pytest.fixture
def copy(original, sonde, tmp_path):
    return sonde.open(shutil.copytree(original.path, tmp_path / "copy.sonde"))


def test_a_moved_result_reads_the_same(original, copy):
    assert copy.folded() == original.folded()


@pytest.mark.parametrize("index", [None, b"", b"\xff" * 4096], ids=["missing", "empty", "garbage"])
def test_the_index_is_rebuilt(original, copy, index):
    os.remove(copy.path / "index")
    if index is not None:
        (copy.path / "index").write_bytes(index)
    assert copy.folded() == original.folded()


def test_an_unfinalized_result_has_its_binaries(sonde, workload, tmp_path):
    program = shutil.copy(workload("phases.c"), tmp_path)
    result = sonde.record("--no-finalize", "--", program)
    os.remove(program)
    shutil.rmtree(sonde.cache)
    assert not (result.path / "index").exists()
    assert "phases" in sonde("finalize", result.path).stdout
    assert result.folded().share("spin") > 0.9


def test_a_read_only_unfinalized_result(original, user_sonde, public_path):
    path = shutil.copytree(original.path, public_path / "theirs.sonde")
    os.remove(path / "index")
    for each in [path, *path.rglob("*")]:
        each.chmod(0o555)
    assert user_sonde.open(path).folded().share("main", "recurse") > 0.4


def test_results_and_the_cache_are_private(sonde):
    result = sonde.record("--", "true", umask=0)
    assert result.path.stat().st_mode & 0o077 == 0
    assert all(each.stat().st_mode & 0o077 == 0 for each in sonde.cache.glob("sonde"))


def test_a_cut_journal_is_marked(original, copy):
    journal = copy.path / "streams" / "0"
    counts = []
    for tenths in range(9, -1, -1):
        os.truncate(journal, (original.path / "streams" / "0").stat().st_size * tenths // 10)
        summary = copy.summary()
        assert summary["finished"] is False and summary["damage"] is None
        assert copy.folded().total / 1e6 == pytest.approx(summary["cpu_s"], abs=2e-6)
        counts.append(summary["samples"])
    assert counts == sorted(counts, reverse=True) and counts[0] > 0 and counts[-1] == 0
    assert "cut short" in copy.sonde("report", copy.path).stdout


def test_damage_is_said_in_one_line(original, copy):
    journal = copy.path / "streams" / "0"
    content = bytearray(journal.read_bytes())
    content[len(content) * 3 // 4] ^= 0xFF
    journal.write_bytes(content)
    report = copy.sonde("report", copy.path, "--view", "summary")
    assert [line for line in report.stderr.splitlines() if "streams/0 is damaged" in line]
    assert copy.summary()["finished"] is False
    assert copy.summary()["samples"] <= original.summary()["samples"]


def test_an_altered_binary_is_not_used(copy):
    os.remove(copy.path / "index")
    for archived in (copy.path / "files").iterdir():
        archived.write_bytes(archived.read_bytes().replace(b"second_phase", b"forged_phase"))
    folded = copy.folded()
    assert folded.total > 0 and folded.share("forged_phase") == 0


@pytest.mark.parametrize("member", ["format", "streams/0", "streams", "index", "files"])
@pytest.mark.parametrize("kind", ["fifo", "link"])
def test_a_fifo_or_link_is_never_followed(copy, tmp_path, member, kind):
    moved = Path(shutil.move(copy.path / member, tmp_path / "outside"))
    before = moved.stat().st_mtime_ns
    if kind == "fifo":
        os.mkfifo(copy.path / member)
    else:
        os.symlink(moved, copy.path / member)
    essential = member not in ("index", "files")
    report = copy.sonde("report", copy.path, status=2 if essential else 0)
    assert not essential or report.stderr.count("\n") == 1
    copy.sonde("finalize", copy.path, status=None)
    assert moved.stat().st_mtime_ns == before


def test_what_is_not_a_result_is_refused(copy, sonde, tmp_path):
    assert "No such file" in sonde("report", "absent.sonde", status=2).stderr
    assert "not a result" in sonde("report", tmp_path, status=2).stderr
    (copy.path / "format").write_text("sonde result 2\n")
    assert "newer Sonde" in sonde("report", copy.path, status=2).stderr


def test_a_cache_that_is_unusable_or_on_another_file_system(sonde, workload, tmp_path, cleanup):
    (tmp_path / "file").touch()
    elsewhere = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
    for cache in (tmp_path / "file", elsewhere, elsewhere):
        result = sonde.record("--", workload("phases.c"), env={"XDG_CACHE_HOME": str(cache)})
        assert list((result.path / "files").iterdir())
        assert result.folded().share("spin") > 0.9
    assert list(Path(elsewhere, "sonde", "files").iterdir())
