"""Any JIT: names from a perf map or a jitdump. The JIT here is workloads/jit/toy.c."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

from driver import Folded

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the JIT emits x86-64")
NAMELESS = "[JIT code]"


@pytest.fixture
def toy(workload):
    return workload("jit/toy.c")


@pytest.fixture
def record(sonde, toy, tmp_path):
    """Records the JIT, and removes its map."""

    def run(*words, options=()):
        script = f'echo $$ >pid; exec {toy} "$@"'
        try:
            return sonde.record(*options, "--", "sh", "-c", script, "sh", *words)
        finally:
            Path(f"/tmp/perf-{(tmp_path / 'pid').read_text().strip()}.map").unlink(missing_ok=True)

    return run


@pytest.fixture
def start(spawn, toy, tmp_path, cleanup):
    """A running JIT, with the path of its `map` and its first line of `output`."""

    def run(*words, prefix=()):
        process = spawn(*prefix, toy, *words, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        process.map = Path(f"/tmp/perf-{process.pid}.map")
        cleanup.callback(process.map.unlink, missing_ok=True)
        process.output = process.stdout.readline().strip()
        return process

    return run


def generated(result, *options):
    """The stacks with generated code, from `main` up to the last such frame, less inlined ones."""
    stacks = Folded()
    for stack, time in result.folded(*options).items():
        last = max((at for at, frame in enumerate(stack) if frame.endswith("_[j]")), default=0)
        frames = [each.removesuffix("_[j]") for each in stack[: last + 1] if "_[i]" not in each]
        key = tuple(frames[frames.index("main") + 1 :] if "main" in frames else frames)
        if last:
            stacks[key] = stacks.get(key, 0) + time
    return stacks


def notices(result):
    return "\n".join(result.summary()["notices"])


@pytest.mark.parametrize(
    "words, options",
    [
        ("map split", []),
        ("map split", ["--engine", "ptrace", "-F", "500"]),
        ("map split late", []),
        ("dump split memfd", []),
        ("dump split late", []),
    ],
)
def test_a_known_split_under_the_right_callers(record, words, options):
    stacks = generated(record(*words.split(), options=options))
    heavy, light = ("first", "toy framed", "toy leaf"), ("second", "toy frameless", "toy hot")
    assert stacks.share(*heavy) == pytest.approx(0.75, abs=0.03)
    assert stacks.share(*light[1:]) == pytest.approx(0.25, abs=0.03)
    assert stacks.share(*light) > 0.15
    for stack in stacks:
        assert "[truncated]" in stack or stack in (heavy[: len(stack)], light[: len(stack)])


@pytest.mark.parametrize("kind, named", [("dump", 0.99), ("map", 0.7)])
def test_a_reused_address_has_the_name_that_it_had_then(record, kind, named):
    stacks = generated(record(kind, "reuse"))
    right = {("first", "toy one"), ("second", "toy two")}
    assert {stack for stack in stacks if stack[-1] != NAMELESS} == right
    assert stacks.share(NAMELESS) < 1 - named


def test_a_buffered_map_with_reused_addresses_names_nothing_wrongly(record):
    stacks = generated(record("map", "reuse", "late"))
    assert not stacks.through("first", "toy two") and not stacks.through("second", "toy one")


def test_moved_code_takes_its_name_along(record):
    assert set(generated(record("dump", "move"))) == {("first", "toy one"), ("second", NAMELESS)}


@pytest.mark.parametrize("words", ["dump split", "dump split late"])
def test_lines_and_instructions_come_from_a_jitdump(sonde, record, tmp_path, words):
    result = record(*words.split())
    next(tmp_path.glob("jit-*.dump")).unlink()
    text = sonde("annotate", result.path, "toy hot").stdout
    assert "/src/toy.lang" in text and "push" in text
    rows = sonde.json("annotate", result.path, "toy hot")["rows"]
    busy = [row for row in rows if row["samples"] > 10]
    assert busy and {row["line"] for row in busy} == {11}
    assert {row["instruction"][:3] for row in busy} <= {"dec", "jne"}


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_in_a_container(sonde, start, kind):
    script = 'mount -t tmpfs none /tmp && cd /tmp && exec /proc/self/fd/3 "$@"'
    opener = f'exec 3<"$0" && exec unshare -mpf --kill-child sh -c \'{script}\' sh "$@"'
    process = start(kind, "serve", prefix=["sh", "-c", opener])
    assert set(generated(sonde.record("-p", process.pid, "-d", "200ms"))) == {("first", "toy hot")}


def test_waits_and_snapshots(sonde, start):
    process = start("map", "sleep")
    result = sonde.record("-p", process.pid, "-d", "200ms")
    assert set(generated(result, "--metric", "wait")) == {("toy sleeper",)}
    assert "toy sleeper" in sonde("stacks", "-p", process.pid).stdout


def test_two_processes_share_a_function(sonde, start):
    pids = ",".join(str(start("map", "serve").pid) for _ in range(2))
    rows = sonde.record("-p", pids, "-d", "200ms").rows()
    assert [row["module"] for row in rows if row["function"] == "toy hot"] == ["[jit]"]


def as_link(path, line, tmp_path):
    (tmp_path / "other").write_text(line)
    path.symlink_to(tmp_path / "other")


def as_strangers(path, line, _):
    path.write_text(line)
    os.chown(path, 54321, -1)


def as_stale(path, line, _):
    path.write_text(line)
    os.utime(path, (1e9, 1e9))


def as_huge(path, line, _):
    path.write_text(line)
    os.truncate(path, 1 << 40)


@pytest.mark.parametrize(
    "make, reason",
    [
        (as_link, "is a link"),
        (lambda path, *_: os.mkfifo(path), "not a regular file"),
        (as_strangers, "another user"),
        (as_stale, "older than the process"),
        (as_huge, "over the limit"),
    ],
)
def test_a_map_that_cannot_be_trusted_is_refused(sonde, start, tmp_path, make, reason):
    process = start("none", "serve")
    make(process.map, f"{process.output} 100 planted\n", tmp_path)
    result = sonde.record("-p", process.pid, "-d", "100ms")
    assert set(generated(result)) == {("first", NAMELESS)}
    assert notices(result).count(reason) == 1


def test_a_long_map_with_rubbish_and_an_unfinished_line(sonde, start):
    process = start("none", "serve")
    lines = [f"{0x10000 + 64 * (n % 5000):x} 40 filler{n}\n" for n in range(450000)]
    lines += ["\0\x1b[2J\n", "zz 1 a\n", "f" * 40 + " 1 b\n", "1 1 " + "c" * 200000 + "\n"]
    lines += [f"0x{process.output} 0x100 the;one\x1b\r\n", f"{process.output} 100 unfinis"]
    process.map.write_text("".join(lines))
    (stack,) = generated(sonde.record("-p", process.pid, "-d", "300ms"))
    assert stack[1].startswith("the:one") and "\x1b" not in stack[1]
