"""Each export, read by the tool that it is for, and against the others."""

import json
import os
import pty
import resource
import shutil
import subprocess

import pytest
from pytest import approx

import consumers
from browser import chromium
from driver import Sonde

FORMATS = ["pprof", "firefox", "trace", "folded", "svg", "csv", "json"]
SERVER = "the thread that serves"
SECRET = "hunter2"
ODD_NAME = b'=1+1<script>&"\\ \x1b[31m\xff\xef\xbf\xbf;'
ODD_SHOWN = '=1+1<script>&"\\ \\x1b[31m\\xff'


@pytest.fixture(scope="module")
def result(workload, tmp_path_factory):
    script = f"{workload('phases.c')}; {workload('tasks/scenes.c')} requests 20; sleep 0.1"
    sonde = Sonde(tmp_path_factory.mktemp("exports"))
    return sonde.record("-e", "page-faults", "--period", 3, "--", "sh", "-c", script, SECRET)


@pytest.fixture
def export(result, tmp_path):
    def write(format, *options, source=result):
        path = tmp_path / f"out.{format}"
        source.sonde("export", source.path, "--format", format, "-o", path, *options)
        return path

    return write


def assert_same(stacks, expected, tolerance=2e-6):
    """Each format rounds in its own unit, and joins its own share of stacks."""
    for stack in {*stacks, *expected}:
        assert stacks[stack] == approx(expected[stack], abs=10 * tolerance), stack
    assert sum(stacks.values()) == approx(sum(expected.values()), abs=tolerance)


@pytest.mark.parametrize(
    "filters",
    [
        "",
        "--metric wait --time 0.1-0.5",
        "--metric wall",
        "--thread second --focus ^spin$ --own-code",
        "--task request --metric wall",
    ],
)
def test_all_formats_have_the_same_stacks_and_total(result, export, filters):
    options = filters.split()
    expected = consumers.rows(json.loads(export("json", *options).read_text())["rows"])
    total = sum(row["self_s"] for row in result.rows("hotspots", *options))
    assert total > 0.01 and sum(expected.values()) == approx(total, abs=1e-6)
    assert_same(consumers.rows(consumers.csv_rows(export("csv", *options))), expected)
    for format in "pprof", "firefox", "trace", "folded":
        assert_same(getattr(consumers, format)(export(format, *options)), expected)
    assert next(consumers.svg_boxes(export("svg", *options)))[:2] == (
        "all",
        approx(total, abs=2e-6),
    )


def test_an_event_is_counted_in_all_formats(result, export):
    metric = "--metric", "page-faults"
    expected = consumers.rows(consumers.csv_rows(export("csv", *metric)))
    total = sum(row["self"] for row in result.rows("hotspots", *metric))
    assert sum(expected.values()) == total > 50
    for format in "pprof", "firefox", "folded":
        assert getattr(consumers, format)(export(format, *metric), scale=1) == expected
    events = json.loads(export("trace", *metric).read_text())["traceEvents"]
    assert sum(event.get("args", {}).get("count", 0) for event in events) == total
    assert next(consumers.svg_boxes(export("svg", *metric)))[1] == total


def test_pprof_has_lines_inlining_mappings_waits_and_labels(result, export, workload):
    path, summary = export("pprof"), result.summary()
    raw = consumers.pprof_text(path, "-raw")
    notes = subprocess.check_output(["readelf", "-n", workload("phases.c")], text=True)
    build_id = notes.split("Build ID: ")[1].split()[0]
    assert (
        f"{workload('phases.c')} {build_id} [FN][FL][LN][IN]"
        in raw.split("Mappings\n1: ")[1].split("\n")[0]
    )
    assert f"host:[{summary['host']}] process:[phases] service_name:[phases]" in raw
    assert "count (inline)" in consumers.pprof_text(path, "-top")
    listing = consumers.pprof_text(path, "-list", "^count$")
    assert any("ms" in line and "i < 1000000" in line for line in listing.splitlines())
    waits = consumers.pprof_text(path, "-top", "-sample_index=wait", "-unit=ms")
    total_ms = float(waits.split("ms total")[0].split()[-1])
    assert total_ms / 1000 == approx(summary["wait_s"], abs=1e-4)


def test_pprof_in_intervals_of_the_clock(result, export, tmp_path):
    options = ["--metric", "wall", "--service", "shop"]
    whole, summary = consumers.pprof(export("pprof", *options)), result.summary()
    sleeper = result.sonde.record("--", "sleep", 1.1)
    command = ["export", result.path, sleeper.path, "--format", "pprof", *options]
    command += ["--interval", "1s", "-o", tmp_path / "parts"]
    result.sonde(*command)
    files = sorted((tmp_path / "parts").iterdir())
    assert len(files) >= 2 and files[0].name == f"{int(summary['start_unix_s'])}.pb.gz"
    parts = [consumers.pprof(file) for file in files]
    expected = whole + consumers.pprof(export("pprof", *options, source=sleeper))
    assert_same(consumers.added_up(pair for part in parts for pair in part.items()), expected)
    [longest] = expected.most_common(1)
    assert max(part[longest[0]] for part in parts) <= 1.000001 < longest[1]
    assert "service_name:[shop]" in consumers.pprof_text(files[0], "-raw")
    assert "is not empty" in result.sonde(*command, status=2).stderr


def test_the_firefox_profiler_reads_it(result, export, conda, npm):
    node, package = conda("nodejs") / "bin" / "node", npm("@firefox-devtools/profiler-cli")
    path = export("firefox", "--metric", "wall")
    with consumers.firefox_profiler(node, package, path) as ask:
        threads = [
            (each["name"], each["threadHandle"]) for each in ask("thread", "list")["threads"]
        ]
        listed = [
            function
            for _, handle in threads
            for function in ask("thread", "functions", "--thread", handle, "--limit", "9999")[
                "functions"
            ]
        ]
        markers = ask("thread", "markers", "--thread", dict(threads)[SERVER])
    assert {"phases", "second"} <= set(dict(threads))
    shown = consumers.added_up(([each["name"]], each["selfSamples"] / 1000) for each in listed)
    assert_same(shown, consumers.by_leaf(consumers.folded(export("folded", "--metric", "wall"))))
    assert "phases!count" in [each["nameWithLibrary"] for each in listed]
    counts = {each["markerName"]: each["count"] for each in markers["byType"]}
    assert counts["request"] == 20
    assert b'"serving"' in path.read_bytes()


def test_speedscope_reads_traces_pprof_and_folded_stacks(result, export, npm):
    package, folded = npm("speedscope"), result.folded()

    def expected(choose):
        return consumers.added_up((choose(stack), us / 1e6) for stack, us in folded.items())

    def read(format, scale):
        stacks = consumers.speedscope(browser, package, export(format))
        return consumers.added_up((stack, weight * scale) for stack, weight in stacks.items())

    with chromium() as browser:
        assert_same(read("folded", 1e-6), expected(tuple))
        assert_same(read("trace", 1e-6), expected(lambda stack: map(consumers.plain, stack[1:])))
        # Of a pprof location, it shows only the real function.
        real = expected(lambda stack: [consumers.plain(f) for f in stack[1:] if "_[i]" not in f])
        assert_same(read("pprof", 1e-9), real)


def test_a_trace_has_tasks_and_keeps_to_the_clock(result, export):
    events = json.loads(export("trace", "--metric", "wall").read_text())["traceEvents"]
    edges = [event["ph"] for event in events if event["name"] == "request" and "cat" in event]
    assert edges == ["b", "e"] * 20
    assert [event["name"] for event in events if event["ph"] == "i"] == ["serving"]
    assert max(event["ts"] for event in events) / 1e6 < result.summary()["duration_s"] + 0.2
    begins = {event["name"]: event["ts"] for event in reversed(events) if event["ph"] == "B"}
    assert begins["second_phase"] > begins["recurse"] + 250_000


def test_a_flame_graphs_frames_stand_on_their_callers(export):
    boxes = list(consumers.svg_boxes(export("svg")))
    _, total, left, right, bottom = boxes[0]
    for name, weight, begin, end, top in boxes[1:]:
        assert end - begin == approx((right - left) * weight / total, abs=2), name
        below = [box for box in boxes if box[4] == top + 18 and box[2] - 0.02 <= begin]
        assert end <= max(below, key=lambda box: box[2])[3] + 1, name
    assert {"phases", "recurse", "count"} <= {box[0] for box in boxes}


def test_merged_results_keep_their_threads_apart(result, export, tmp_path):
    twin = shutil.copytree(result.path, tmp_path / "twin")
    once = consumers.folded(export("folded"))
    for format in "pprof", "firefox", "trace":
        assert_same(getattr(consumers, format)(export(format, twin)), once + once, 4e-6)


def test_names_stay_text(sonde, workload, export):
    program = sonde.directory / '<b>&"=x'
    rename = [b"objcopy", b"--redefine-sym", b"hot_a=" + ODD_NAME, workload("split.c", "-g0")]
    subprocess.run([*rename, program], check=True)
    odd = sonde.record("--", program, 0.1)

    def has_it(names):
        return any(name.startswith(ODD_SHOWN) for name in names)

    for format in "pprof", "firefox", "trace", "folded":
        stacks = getattr(consumers, format)(export(format, source=odd))
        assert has_it(stack[-1] for stack in stacks), format
    svg = export("svg", source=odd)
    assert has_it(box[0] for box in consumers.svg_boxes(svg)) and "<script" not in svg.read_text()
    assert has_it(
        row["function"] for row in json.loads(export("json", source=odd).read_text())["rows"]
    )
    cells = [row["function"] for row in consumers.csv_rows(export("csv", source=odd))]
    assert not has_it(cells) and has_it(cell[1:] for cell in cells if cell[0] == "'")


@pytest.mark.parametrize("format", FORMATS)
def test_output_is_private_has_no_arguments_and_may_be_empty(export, format):
    path = export(format)
    content = subprocess.check_output(["gzip", "-dcf", path])
    assert b"recurse" in content and SECRET.encode() not in content
    assert path.stat().st_mode & 0o777 == 0o600
    empty = export(format, "--pid", 1)
    if format == "svg":
        assert [box[:2] for box in consumers.svg_boxes(empty)] == [("all", 0)]
    elif format in ("firefox", "trace", "folded"):
        assert not getattr(consumers, format)(empty)
    assert b"recurse" not in subprocess.check_output(["gzip", "-dcf", empty])


def test_a_failed_export_leaves_the_old_file(result, tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    command = ["export", result.path, "--format", "trace", "-o", path]

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "too large" in result.sonde(*command, preexec_fn=limit, status=2).stderr
    assert os.listdir(tmp_path) == ["kept"] and path.read_text() == "old"


def test_binary_formats_are_kept_off_a_terminal(result, cleanup):
    terminal = pty.openpty()
    for fd in terminal:
        cleanup.callback(os.close, fd)
    for words in ["export", "--format", "pprof"], ["pack", "-o", "-"]:
        assert "garble" in result.sonde(*words, result.path, stdout=terminal[1], status=2).stderr


@pytest.mark.parametrize(
    "options, complaint",
    [
        ("", "add --format"),
        ("--format svg --service shop", "only for --format pprof"),
        ("--format pprof --interval 10s", "add -o DIRECTORY"),
        ("--format pprof --interval 0.5 -o parts", "whole number"),
    ],
)
def test_wrong_options_are_explained(result, options, complaint):
    assert complaint in result.sonde("export", result.path, *options.split(), status=2).stderr


def test_a_files_name_can_tell_the_format(result, export, tmp_path):
    result.sonde("export", result.path, "-o", tmp_path / "named.svg")
    assert (tmp_path / "named.svg").read_text() == export("svg").read_text()
    assert "--format" in result.sonde("export", result.path, "-o", "any.json", status=2).stderr
