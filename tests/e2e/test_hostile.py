"""A target that sends nonsense gets a quick, clear refusal, and reaches nothing but its result."""

import hashlib
import os
import re
import resource
import subprocess

import pytest

from impostor import HANG_UP, framed, impostor, pb, say, zstd
from stage import small_disk

HUGE = (1 << 64) - 1
BIG = (1 << 32) - 1
FIRST_NODE = 32
ELF, KERNEL, RUNTIME = 0, 1, 3
NASTY = "../../../escaped\033]0;title\a\n"
DRAINED = say(drained=True)


def header(**fields):
    metrics = [pb.Metric(name="cpu"), pb.Metric(name="wait", kind=3)]
    usual = {"metrics": metrics, "frequency": 999, "session": "s", "start_unix_ns": 1 << 60}
    return say(header=pb.Header(**{"host": pb.Host(cpus=1), **usual, **fields}))


def batch(columns=b"", **fields):
    usual = {"opens_segment": True, "end_us": 1000000, "columns": zstd(columns)}
    return say(batch=pb.Batch(**{**usual, **fields}))


def rows(**fields):
    usual = {"weight": 1000000, "thread": [0], "cpu": [0], "time": [5], "stack": [0], "grow": [1]}
    return pb.Samples(**{**usual, **fields})


def columns(**fields):
    """One thread, with one sample in one frame."""
    thread = {"thread_serial": [1], "thread_pid": [1], "thread_tid": [1]}
    names = {"thread_name": [NASTY], "thread_process": [NASTY]}
    frame = {"frame_module": [0], "frame_offset": [16], "node_frame": [0], "samples": [rows()]}
    modules = [pb.Module(kind=RUNTIME, path=NASTY)]
    return pb.Columns(**{**thread, **names, "modules": modules, **frame, **fields})


def file(number=1, content=b"x", **fields):
    usual = {"number": number, "sha256": hashlib.sha256(content).digest(), "size": len(content)}
    return pb.File(**{**usual, **fields})


def symbol(**fields):
    return pb.Symbol(**{"start": 16, "size": 1, "name": NASTY, **fields})


@pytest.fixture
def run(sonde, tmp_path):
    """Runs the client with 10 s of CPU and 400 MB. What it prints must be short, plain text."""

    def confine():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))

    def run(*arguments, status=(0, 2)):
        done = sonde(*arguments, status=None, preexec_fn=confine, errors="replace")
        assert done.returncode in status, done.stderr[-500:]
        assert not re.search("[\0\a\033]", done.stdout + done.stderr)
        assert len(done.stderr) < 200_000
        assert not done.returncode or "; " in done.stderr.splitlines()[-1]
        return done

    yield run
    ours = {"impostor", "scripts", "cache", ".sonde-0", "r.sonde", "good.sonde", "out"}
    assert {path.name for path in tmp_path.iterdir()} <= ours
    assert not list(tmp_path.parent.glob("escaped*"))


RESUMING = header() + batch(columns()) + HANG_UP
REFUSED = {
    "a message of 4 GiB": ("malformed", header() + b"\xff\xff\xff\xff"),
    "a message that swells": ("malformed", header() + say(batch=b"\x42\0" * 4_000_000)),
    "no message at all": ("malformed", header() + framed(b"\xff" * 99)),
    "a batch first": ("out of turn", batch()),
    "a second header": ("out of turn", header() * 2),
    "an early footer": ("out of turn", header() + say(footer=b"")),
    "output unasked": ("out of turn", header() + say(output=b"x")),
    "a batch twice": ("out of order", header() + batch() * 2),
    "a batch far ahead": ("out of order", header() + batch(sequence=HUGE)),
    "another's stream": ("out of order", header() + batch(stream=BIG)),
    "a chunk unasked": ("not asked for", header() + say(chunk=pb.Chunk(file=1))),
    "a stream unasked": ("does not exist", header() + say(data=pb.Data(channel=1, bytes=b"x"))),
    "a wild confirmation": ("lost its place", header() + say(received=HUGE)),
    "a huge file": ("32 GiB", header() + batch(files=[file(size=HUGE)]) + DRAINED),
    "its own debug file": ("no sense", header() + batch(files=[file(serves=1)]) + DRAINED),
    "a command's status": ("no; no", say(failure=pb.Failure(message="no; no", status=127))),
    "a long failure": ("xxx", header() + say(failure=pb.Failure(message=NASTY + "x" * 5_000_000))),
    "a wild lookup": ("", say(lookup=pb.Lookup(events=[pb.UnknownEvent(index=BIG)]))),
    "resumed far ahead": ("lost its place", RESUMING, say(resumed=HUGE)),
    "resumed with a header": ("out of turn", RESUMING, header()),
    "resumed with an old batch": ("out of order", RESUMING, say(resumed=0) + batch()),
    "resumed twice": ("does not know", RESUMING, say(resumed=0) * 2),
    "never resumed": ("--linger", RESUMING, HANG_UP),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_wrong_message_ends_the_recording(run, tmp_path, case):
    words, *scripts = REFUSED[case]
    target = impostor(tmp_path, *scripts)
    linger = 1 if case == "never resumed" else 30
    said = run("record", *target, "--linger", linger, "-p", 1, "-o", "r.sonde", status=[2]).stderr
    assert words in said.splitlines()[-1]


def runtime(**fields):
    return batch(columns(**fields))


def renaming(offset, real_offset, module=0):
    return pb.Renaming(module=module, offset=offset, real_offset=real_offset)


def waits(**fields):
    usual = {"causes": [pb.Cause(call=NASTY)], "cause": [0], "count": [1], "span_us": [0]}
    return runtime(samples=[rows(metric=1)], waits=pb.Waits(**{**usual, **fields}))


def at_path(path):
    return batch(columns(modules=[pb.Module(path=path, file=1)]), files=[file(size=0)])


CODE = pb.Code(
    instructions=b"\x90", files=["/dev/zero"], row_offset=[0], row_line=[BIG], row_file=[9]
)
READING = pb.Reading(end_us=HUGE, length_us=HUGE, counter=[0, BIG], value=[HUGE, 1])
DAMAGED = {
    "a node that calls itself": runtime(samples=[rows(stack=[FIRST_NODE])]),
    "an endless stack": runtime(samples=[rows(grow=[BIG])]),
    "a wild thread": runtime(samples=[rows(thread=[BIG])]),
    "a wild metric": runtime(samples=[rows(metric=BIG)]),
    "a wild frame": runtime(node_frame=[BIG]),
    "a wild module": runtime(frame_module=[BIG]),
    "uneven columns": runtime(thread_pid=[]),
    "a symbol of no module": runtime(symbols=[symbol(module=BIG)]),
    "a symbol that wraps": runtime(symbols=[symbol(size=HUGE)]),
    "a renaming in no module": runtime(renamings=[renaming(16, 1, BIG)]),
    "a wild cause": waits(cause=[BIG]),
    "100 GB of zeroes": say(batch=pb.Batch(opens_segment=True, columns=zstd(b"", 800_000))),
    "columns that swell": batch(b"\x32\0" * 4_000_000),
}
ODD = {
    "renamings in a cycle": runtime(
        symbols=[symbol()], renamings=[renaming(16, 8), renaming(8, 16)]
    ),
    "a renaming to the end": runtime(symbols=[symbol()], renamings=[renaming(16, HUGE)]),
    "inlined into nothing": runtime(symbols=[symbol(inlined=True, file="/dev/zero", line=BIG)]),
    "code with wild lines": runtime(symbols=[symbol(name="hot", code=CODE)]),
    "a huge name": runtime(symbols=[symbol(name="_Z" + "N1a" * 2_000_000)]),
    "a deep stack": runtime(node_frame=b"\1" * 59_000, samples=[rows(grow=[59_000])]),
    "the end of time": batch(columns(samples=[rows(time=[HUGE >> 1], weight=HUGE)]), end_us=HUGE),
    "a wild CPU": runtime(samples=[rows(cpu=[BIG])]),
    "an endless wait": waits(span_us=[HUGE], count=[BIG], open_until_us=HUGE),
    "an endless reading": runtime(readings=[READING]),
    "an endless pause": batch(
        columns(), pauses=[pb.Pause(begin_us=9, end_us=HUGE, active_us=HUGE)]
    ),
    "a backward pause": batch(columns(), pauses=[pb.Pause(begin_us=HUGE, end_us=1)]),
    "an endless gap": batch(columns(), sequence=HUGE, after_gap=True, begin_us=HUGE),
    "an endless loss": batch(columns(), losses=[pb.Loss(cause=99, samples=HUGE, begin_us=HUGE)]),
    "a flood of notices": batch(columns(), notices=[f"{NASTY}{n}" for n in range(100_000)]),
    "a long notice": batch(columns(), notices=["x" * 5_000_000], marks=[pb.Mark(text=NASTY)]),
    "one file many times": batch(columns(), files=[file(n) for n in range(1, 20_000)]),
    "a device": at_path("/dev/zero"),
    "a file with no end": at_path("/proc/self/pagemap"),
    "a path that climbs": at_path(NASTY),
}
READERS = [
    *(["report", "--view", view] for view in ("summary", "timeline", "top-down", "waits")),
    *(["export", "-o", "out", "--format", name] for name in ("pprof", "trace", "html")),
]


@pytest.mark.parametrize("case", DAMAGED)
def test_a_batch_that_makes_no_sense_is_left_out(run, tmp_path, case):
    target = impostor(tmp_path, header() + DAMAGED[case] + DRAINED)
    assert "damaged" in run("record", *target, "-p", 1, "-o", "r.sonde").stderr


@pytest.mark.parametrize("case", ODD)
def test_absurd_values_trouble_no_reader(run, tmp_path, case):
    host = pb.Host(name=NASTY, cpus=BIG, architecture="x86_64")
    start = header(host=host, session=NASTY, label=NASTY, frequency=BIG, start_unix_ns=HUGE)
    run(
        "record",
        *impostor(tmp_path, start + ODD[case] + DRAINED),
        "-p",
        1,
        "-o",
        "r.sonde",
        status=[0],
    )
    for command, *options in READERS:
        run(command, "r.sonde", *options, status=[0])
    if case == "code with wild lines":
        assert "nop" in run("annotate", "r.sonde", "hot", status=[0]).stdout


def test_a_file_cannot_fill_the_disk(run, tmp_path, cleanup):
    disk = cleanup.enter_context(small_disk())
    offers = [file(1, size=1 << 30), file(2, b"fits")]
    target = impostor(tmp_path, header() + batch(files=offers) + DRAINED, files={2: b"fits"})
    said = run("record", *target, "-p", 1, "-o", disk / "r.sonde", status=[2]).stderr
    assert "no room for 1 of" in said
    assert [path.read_bytes() for path in disk.glob("r.sonde/files/*")] == [b"fits"]


def test_a_detached_sessions_name_is_checked(run, tmp_path):
    target = impostor(tmp_path, header(session=NASTY))
    assert not run("record", *target, "--detach", "-p", 1, status=[2]).stdout


def test_a_list_of_sessions_stays_text(run, tmp_path):
    session = pb.Session(name=NASTY, state=BIG >> 1, subject=NASTY, elapsed_us=HUGE)
    target = impostor(tmp_path, say(sessions=pb.Sessions(sessions=[session] * 1000)))
    assert len(run("session", "list", *target, status=[0]).stdout.splitlines()) == 1001


@pytest.mark.parametrize(
    "script",
    [
        header() + batch(columns()),
        header(start_unix_ns=7) + batch(columns(), sequence=1),
        header() + batch(sequence=0, after_gap=True),
    ],
    ids=["the same again", "another recording", "a gap backwards"],
)
def test_a_fetch_cannot_rewrite_what_the_result_has(run, sonde, tmp_path, script):
    first = header() + batch(columns()) + say(output=NASTY) + DRAINED
    target = impostor(tmp_path, first, script + DRAINED)
    run("session", "fetch", *target, "-o", "r.sonde", status=[0])
    before = sonde.open("r.sonde").summary()
    run("session", "fetch", *target, "-o", "r.sonde", status=[2])
    after = sonde.open("r.sonde").summary()
    assert before["samples"] == after["samples"] == 1


@pytest.mark.parametrize("lie", ["content", "debug file", "kind"])
def test_the_cache_cannot_be_poisoned(run, sonde, workload, tmp_path, public_path, lie):
    """One target lies about a program, which another then really runs."""
    program, forged = public_path / "split", public_path / "forged"
    subprocess.run(["strip", "-g", workload("split.c"), "-o", program], check=True)
    real = program.read_bytes()
    forged.write_bytes(workload("split.c").read_bytes().replace(b"hot_a", b"lie_a"))
    files = {1: real.replace(b"hot_a", b"lie_a") if lie == "content" else real}
    files[2] = forged.read_bytes()
    offers = [file(1, real)] + [file(2, files[2], serves=1)] * (lie == "debug file")
    module = pb.Module(kind=KERNEL if lie == "kind" else ELF, path="/split", file=1)
    script = header() + batch(columns(modules=[module]), files=offers) + DRAINED
    run("record", *impostor(tmp_path, script, files=files), "-p", 1, "-o", "r.sonde", status=[0])
    for path in sonde.cache.glob("sonde/files/*"):
        assert hashlib.sha256(path.read_bytes()).hexdigest() == path.name
    sonde("record", "-o", "good.sonde", "--", program, 0.2)
    assert sonde.open("good.sonde").rows()[0]["function"] == "hot_a"


def test_a_killed_client_leaves_no_part_of_a_file(sonde, tmp_path):
    part = say(chunk=pb.Chunk(file=1, zstd=zstd(bytes(16 << 10))))
    script = header() + batch(files=[file(size=1 << 20)]) + part + batch(sequence=1, notices=["!"])
    with sonde.start("record", *impostor(tmp_path, script + HANG_UP, b""), "-p", 1) as client:
        assert "!" in client.stderr.readline()
        assert sorted(os.listdir(tmp_path / "r000.sonde")) == ["format", "streams"]
