"""Packs: what they keep, what they leave out, and hostile ones."""

import io
import json
import os
import platform
import shutil
import struct
import subprocess
import tarfile

import pytest
from pytest import approx

from driver import Sonde
from machine import wait_until


@pytest.fixture(scope="module")
def result(workload, tmp_path_factory):
    """A shell that runs `phases`, `scenes` twice, and at the same time `outsider`."""
    directory = tmp_path_factory.mktemp("packs")
    outsider = shutil.copy(workload("split.c"), directory / "outsider")
    scenes = workload("tasks/scenes.c")
    script = f"""echo $$; {outsider} 0.3 & {workload("phases.c")} & echo $!; wait
        {scenes} requests 50; {scenes} pauses 2 150000; {scenes} flood 20000 10; {outsider} 0.1"""
    result = Sonde(directory).record("-e", "page-faults", "--period", 3, "--", "sh", "-c", script)
    result.shell, result.phases = result.recording.stdout.split()[:2]
    return result


@pytest.fixture
def pack(result, sonde):
    """The pack is read with an empty cache."""

    def write(*options, source=result, name="run.tar.zst"):
        path = sonde.directory / name
        made = sonde.open(path)
        made.listing = source.sonde("pack", source.path, "-o", path, *options).stdout
        return made

    return write


def members(path):
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["zstd", "-dc", path]))) as tar:
        return {each.name.split("/", 1)[1]: tar.extractfile(each).read() for each in tar}


def varint(data, at):
    number = shift = 0
    while data[at] & 0x80:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def field(message, wanted):
    """The bytes of a protobuf field that is length-delimited, or b''."""
    at = 0
    while at < len(message):
        tag, at = varint(message, at)
        size, at = varint(message, at) if tag & 7 in (0, 2) else (8, at)
        if tag == wanted << 3 | 2:
            return message[at : at + size]
        at += size if tag & 7 else 0
    return b""


def decompressed_columns(journal):
    columns = b""
    while journal:
        [size] = struct.unpack_from("<I", journal)
        columns += field(field(journal[8 : 8 + size], 2), 4)
        journal = journal[8 + size :]
    # A segment's frame is never ended, which zstd complains of after writing it all.
    return subprocess.run(["zstd", "-dc"], input=columns, capture_output=True).stdout


def everything_in(pack):
    found = members(pack.path)
    return b"".join([*found.values(), decompressed_columns(found["streams/0"])])


def assert_same_rows(rows, expected, *keys):
    def by_key(table):
        return {tuple(row[key] for key in keys): row for row in table}

    assert expected and by_key(rows).keys() == by_key(expected).keys()
    for key, row in by_key(expected).items():
        assert by_key(rows)[key] == approx(row, rel=1e-3, abs=1e-5)


def assert_same_stacks(pack, result, *filters):
    for metric in "cpu", "wait", "page-faults":
        stacks = pack.folded("--metric", metric)
        expected = result.folded("--metric", metric, *filters)
        for stack in {*stacks, *expected}:
            assert stacks.get(stack, 0) == approx(expected.get(stack, 0), abs=2), (metric, stack)
        assert stacks.total == approx(expected.total, abs=metric != "page-faults")


def test_every_command_reads_a_whole_pack(result, pack, sonde):
    whole = pack()
    assert whole.path.stat().st_mode & 0o777 == 0o600
    assert whole.summary() == result.summary() and whole.folded() == result.folded()
    for text in "outsider", "phases", "the command line", "binary", "packed":
        assert text in whole.listing
    assert "sink++" in sonde("annotate", whole.path, "spin").stdout
    assert "second_phase" in sonde("report", whole.path, "--functions", "phases").stdout
    assert "recurse" in sonde("export", whole.path, "--format", "html").stdout
    part = pack("--time", "-0.8", "--no-binaries", source=whole, name="part.tar.zst")
    diff = sonde.json("diff", f"{whole.path}@0-0.8", part.path)
    assert diff["new"]["total_s"] == approx(diff["base"]["total_s"], abs=1e-5)
    merged = sonde.json("report", whole.path, part.path, "--view", "summary")
    assert merged["cpu_s"] == approx(whole.summary()["cpu_s"] + part.summary()["cpu_s"], abs=1e-5)
    assert "would be lost" in sonde("pack", whole.path, "-o", whole.path, status=2).stderr
    assert not list(sonde.directory.glob("sonde-*"))


def test_finalizing_a_pack_adds_what_it_finds(sonde, pack, workload, tmp_path):
    program = workload("split.c")
    subprocess.run(["strip", "-o", tmp_path / "bare", program], check=True)
    stripped = pack(source=sonde.record("--no-finalize", "--", tmp_path / "bare", 0.1))
    assert not stripped.folded().through("main")
    sonde("finalize", stripped.path, "--search-dir", program.parent)
    shutil.rmtree(sonde.cache)
    assert "Instruction" in sonde("annotate", stripped.path, "main").stdout
    assert stripped.path.stat().st_mode & 0o777 == 0o600


def test_finalizing_a_pack_with_no_binaries_keeps_its_names(sonde, pack):
    bare = pack("--no-binaries")
    before = bare.folded()
    sonde("finalize", bare.path)
    assert bare.folded() == before


def test_an_extract_of_a_process_has_no_marks(result, pack):
    assert result.rows("marks") and pack("--time", "0.001-", "--no-binaries").rows("marks")
    assert not pack("--pid", result.phases, "--no-binaries").rows("marks")


def test_tar_makes_and_opens_packs_too(result, pack, sonde):
    subprocess.run(
        ["tar", "-xf", pack("--pid", result.phases).path], cwd=sonde.directory, check=True
    )
    expected = sonde.open(sonde.directory / "run.sonde").folded()
    sonde("finalize", "run.sonde")
    subprocess.run("tar --zstd -cf own.tar.zst run.sonde".split(), cwd=sonde.directory, check=True)
    assert sonde.open("own.tar.zst").folded() == expected and expected.share("count_[i]") > 0.5


def test_a_range_of_time_reports_what_the_filter_does(result, pack):
    duration = result.summary()["duration_s"]
    for begin, end in (0.2, 0.5), (round(duration * 0.6, 2), round(duration * 0.9, 2)):
        window = "--time", f"{begin}-{end}"
        part = pack(*window, "--no-binaries")
        assert_same_stacks(part, result, *window)
        summary, expected = part.summary(), result.report("summary", *window)
        for key in "duration_s", "paused_s", "cpu_s", "wait_s", "samples", "unsampled_s":
            assert summary[key] == approx(expected[key], abs=1e-5), key
        assert summary["start_unix_s"] == approx(expected["start_unix_s"] + begin, abs=1e-3)
        assert summary["finished"] and "extract" in summary["notices"][0]
        counters = {row["description"]: row for row in part.rows("system")}
        for row in result.rows("system", *window):
            # A reading that the range cuts is rounded to whole events.
            key, slack = (
                ("total", 1.01) if row["total_unit"] == "" and row["total"] else ("mean", 0.1)
            )
            assert counters[row["description"]][key] == approx(row[key], rel=0.01, abs=slack), row


def test_an_extract_keeps_tasks_waits_and_names(result, pack):
    part = pack("--time", "0.001-", "--no-binaries")
    assert set(members(part.path)) == {"format", "index", "streams/0"}
    assert part.path.stat().st_size < 200_000
    window = "--time", "0.001-"
    assert_same_stacks(part, result, *window)
    assert_same_rows(part.rows("tasks"), result.rows("tasks", *window), "task")
    by_line = "hotspots", "--group-by", "line"
    assert_same_rows(part.rows(*by_line), result.rows(*by_line, *window), "file", "line", "module")
    assert (
        [row["text"] for row in part.rows("marks")]
        == [row["text"] for row in result.rows("marks")]
        != []
    )
    in_tasks = "--task", "request", "--metric", "wall"
    assert part.folded(*in_tasks).total == approx(result.folded(*in_tasks).total, rel=1e-3)
    causes = [
        {(row["cause"], row["object"]) for row in each}
        for each in (part.rows("waits"), result.rows("waits", *window))
    ]
    assert causes[0] == causes[1]


def test_nothing_of_other_processes_is_left(result, pack):
    private = [b"outsider", b"\0hot_a", b"workloads/split.c", b"scenes", b"request"]
    found = everything_in(pack("--time", "0.001-", "--no-binaries"))
    assert all(text in found for text in private)

    pids = "--pid", f"{result.shell},{result.phases}"
    part = pack(*pids)
    assert_same_stacks(part, result, *pids)
    found = everything_in(part) + part.listing.encode()
    assert b"second_phase" in found and b"\x7fELF" in found
    assert [text for text in private[:4] if text in found] == []
    assert part.rows("tasks") == []


def test_nothing_of_another_time_is_left(result, pack):
    trace = result.sonde("export", result.path, "--format", "trace", "--metric", "wall").stdout
    events = json.loads(trace)["traceEvents"]
    second_s = min(event["ts"] for event in events if event["name"] == "second_phase") / 1e6
    found = everything_in(pack("--time", f"-{second_s - 0.2:.3f}", "--no-binaries"))
    assert b"recurse" in found and b"second_phase" not in found


def test_several_streams_and_one_that_was_cut_short(result, pack, sonde):
    both = sonde.open(shutil.copytree(result.path, sonde.directory / "both"))
    journal = (both.path / "streams" / "0").read_bytes()
    (both.path / "streams" / "1").write_bytes(journal[: len(journal) * 2 // 3])
    assert_same_stacks(pack("--no-binaries", source=both), both)
    part = pack("--pid", result.phases, "--no-binaries", source=both)
    assert_same_stacks(part, both, "--pid", result.phases)
    assert "streams/1" in members(part.path) and not part.summary()["finished"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the JIT emits x86-64")
def test_a_jits_names_and_code(sonde, pack, workload):
    jit = sonde.record("--", workload("jit/toy.c"), "dump", "split", "late")
    hottest = jit.rows()[0]["function"]
    count_down = b"\x48\xff\xcf\x75\xfb"
    part = pack("--time", "0.001-", source=jit)
    assert_same_rows(part.rows(), jit.rows("hotspots", "--time", "0.001-"), "function", "module")
    assert "dec" in sonde("annotate", part.path, hottest).stdout
    subprocess.run(["tar", "-xf", part.path], cwd=sonde.directory, check=True)
    sonde("finalize", "run.sonde")
    assert sonde.open("run.sonde").folded() == part.folded()

    assert count_down in everything_in(pack(source=jit))
    bare = pack("--no-binaries", source=jit)
    assert count_down not in everything_in(bare)
    assert_same_rows(bare.rows(), jit.rows(), "function", "module")


def test_a_flight_recording_starts_where_its_window_does(sonde, pack, workload):
    window = "--keep-last", 1, "-F", 499, "-d", 2.2, "--kill"
    flight = sonde.record(*window, "--", workload("split.c"), 100, status=None)
    assert flight.summary()["duration_s"] < 2
    part = pack("--time", "0.2-0.7", "--no-binaries", source=flight)
    assert part.folded().total == approx(flight.folded("--time", "0.2-0.7").total, abs=1)
    assert part.summary()["start_unix_s"] == approx(
        flight.summary()["start_unix_s"] + 0.2, abs=1e-3
    )


def test_an_empty_extract_is_refused(result, sonde):
    complaint = sonde("pack", result.path, "-o", "none.tar.zst", "--pid", 1, status=2).stderr
    assert "no samples" in complaint and os.listdir(sonde.directory) in ([], ["cache"])


def member(name, kind=tarfile.REGTYPE, size=0, link=""):
    entry = tarfile.TarInfo(name)
    entry.type, entry.size, entry.linkname = kind, size, link
    return entry.tobuf(tarfile.GNU_FORMAT)


def compressed(path, data):
    subprocess.run(["zstd", "-1qo", path], input=data, check=True)
    return path


HOSTILE = {
    "absolute": (lambda out: member(f"{out}/escaped"), "leads outside"),
    "parent": (lambda out: member("r/../../../outside/escaped"), "leads outside"),
    "symlink": (
        lambda out: member("streams", tarfile.SYMTYPE, link=out) + member("streams/0"),
        "is a link",
    ),
    "hard link": (lambda out: member("index", tarfile.LNKTYPE, link=f"{out}/kept"), "is a link"),
    "device": (lambda out: member("index", tarfile.CHRTYPE), "not an ordinary file"),
    "fifo": (lambda out: member("index", tarfile.FIFOTYPE), "not an ordinary file"),
    "twice": (lambda out: member("index") * 2, "twice"),
    "huge": (lambda out: member("index", size=1 << 40) + bytes(1024), "which is the limit"),
    "huge and unknown": (lambda out: member("x", size=1 << 30) + bytes(1024), "which is the limit"),
    "countless": (lambda out: member("x") * 100_001, "100000 members"),
    "cut": (lambda out: member("index", size=9000) + bytes(1024), "copy it again"),
    "not a result": (lambda out: member("notes.txt") + bytes(1024), "is not a result"),
    "not a tar": (lambda out: b"text\n" * 1000, "copy it again"),
    "escapes": (lambda out: member("/\x1b[2J"), "\\x1b[2J"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_pack_is_refused_and_leaves_nothing(sonde, kind):
    outside = sonde.directory / "outside"
    outside.mkdir()
    (outside / "kept").write_text("kept")
    make, complaint = HOSTILE[kind]
    path = compressed(sonde.directory / "bad.tar.zst", make(str(outside)))
    stderr = sonde("report", path, status=2).stderr
    assert complaint in stderr and stderr.count("\n") == 1
    left = {each.name for each in sonde.directory.rglob("*")}
    assert left == {"outside", "kept", "bad.tar.zst"} and (outside / "kept").read_text() == "kept"


def test_a_killed_reader_leaves_nothing(pack, sonde):
    path = pack("--no-binaries").path
    os.mkfifo(sonde.directory / "blocked")
    with sonde.start("export", path, "--format", "csv", "-o", "blocked") as reader:
        [index] = wait_until(lambda: list(sonde.directory.glob("sonde-*/*/index")), "unpacking")
        assert index.parent.parent.stat().st_mode & 0o777 == 0o700
        reader.kill()
    wait_until(lambda: not list(sonde.directory.glob("sonde-*")), "the copy to be removed")


def test_only_packs_load_libarchive(result, pack, sonde):
    def libraries(path):
        return sonde("report", path, env={"LD_DEBUG": "files"}).stderr

    assert "libarchive" in libraries(pack("--no-binaries").path)
    assert "libarchive" not in libraries(result.path)
