"""The views, filters and formats, on a real recording."""

import csv
import io
import os
import shutil

import pytest

from driver import Sonde


@pytest.fixture(scope="module")
def result(workload, tmp_path_factory):
    return Sonde(tmp_path_factory.mktemp("report")).record("--", workload("phases.c"))


def self_time(rows):
    return sum(row["self_s"] for row in rows)


def by_function(rows):
    return {row["function"]: row for row in rows}


def test_the_summary_has_its_promised_fields(result):
    summary = result.summary()
    assert summary["finished"] is True
    assert summary["engine"] and summary["virtualization"]
    assert summary["cpu_s"] == pytest.approx(0.6, abs=0.1)
    assert summary["duration_s"] > 0.5
    assert summary["samples"] > 300
    assert summary["complete_stacks"] > 0.95
    assert summary["lost_samples"] >= 0 and summary["wait_s"] >= 0
    assert 0 < summary["stream_bytes"] < summary["file_bytes"]
    assert summary["agent_cpu_s"] > 0 and summary["agent_peak_rss_bytes"] > 0


def test_everything_adds_up_to_the_cpu_time(result):
    total = pytest.approx(result.summary()["cpu_s"], abs=2e-6)
    assert result.folded().total / 1e6 == total
    for view in ("hotspots", "top-down", "modules"):
        assert self_time(result.rows(view)) == total
    assert sum(row["total_s"] for row in result.rows("top-down") if row["depth"] == 0) == total


def test_recursion_counts_once_and_inlining_is_marked(result):
    rows = by_function(result.rows())
    assert rows["recurse"]["total_s"] == pytest.approx(0.3, abs=0.05)
    assert rows["count"]["inlined"] and not rows["spin"]["inlined"]
    assert result.folded().share("main", *["recurse"] * 6, "spin", "count_[i]") > 0.4


def test_callers_and_callees(result):
    def tree(view, *options):
        return [(row["depth"], row["function"]) for row in result.rows(view, *options)]

    callers = tree("callers", "--function", "spin")
    assert {name for depth, name in callers if depth == 1} == {"recurse", "second_phase"}
    assert tree("callers", "--focus", "^recurse$")[:2] == [(0, "recurse"), (1, "main")]
    assert tree("callees", "--function", "recurse")[:3] == [
        (0, "recurse"),
        (1, "spin"),
        (2, "count"),
    ]
    assert tree("bottom-up")[:2] == [(0, "count"), (1, "spin")]
    both = result.sonde("report", result.path, "--function", "spin").stdout
    assert "and callers" in both and "and callees" in both


@pytest.mark.parametrize("keys", ["host", "cpu,process", "thread,function", "module,file", "line"])
def test_groups_add_up(result, keys):
    rows = result.rows("hotspots", "--group-by", keys)
    assert self_time(rows) == pytest.approx(result.summary()["cpu_s"], abs=2e-6)
    assert set(keys.split(",")) <= set(rows[0])
    assert max(row["total_percent"] for row in rows) < 100.001


def test_lines_are_told_apart(result):
    rows = result.rows("hotspots", "--group-by", "function,line", "--sort", "total")
    lines = [row["line"] for row in rows if row["function"] == "recurse"]
    assert len(set(lines)) == len(lines) > 1
    assert all(row["file"].endswith("phases.c") for row in rows if row["function"] == "count")


def test_own_code_is_charged_for_its_libraries(sonde, workload):
    result = sonde.record("--", workload("borrower.cc", cc="g++"))
    names = ["shop::work(int)", "shop::work(char const*)", "shop::arrange(unsigned int)"]
    plain, own = by_function(result.rows()), by_function(result.rows("hotspots", "--own-code"))
    for name in names:
        assert plain[name]["self_s"] < plain[name]["total_s"] / 2
        assert own[name]["self_s"] == pytest.approx(plain[name]["total_s"], abs=1e-6)
    assert not any("std::" in stack[-1] for stack in result.folded("--own-code"))
    in_kernel = result.rows("hotspots", "--own-code", "--module", "[kernel]")
    assert in_kernel[0]["function"] == names[1] and in_kernel[0]["self_percent"] > 50
    overloads = result.rows("callers", "--function", "work")
    assert {row["function"] for row in overloads if row["depth"] == 0} == set(names[:2])


def test_too_few_samples_get_a_warning(result):
    def warning(*options):
        return result.sonde("report", result.path, "--format", "csv", *options).stderr

    assert warning() == ""
    assert "record about" in warning("--time", "200ms-290ms")
    assert "too few" in result.report("summary", "--time", "200ms-290ms")["too_few_samples"]
    assert 3 < result.summary()["share_error_percent"] < 6
    assert "never_called is in phases, but was never sampled" in warning("--focus", "never_called")


def test_filters(result):
    assert result.folded("--thread", "second").share("second_phase") > 0.9
    assert result.folded("--focus", "^rec.rse$").share("recurse") == 1
    assert result.folded("--time", "0-250ms").share("second_phase") == 0
    assert result.rows("hotspots", "--pid", "1") == []
    own = result.rows("modules", "--module", "phases")
    assert [row["module"] for row in own if row["self_s"]] == ["phases"]
    halves = [result.report("summary", "--time", half)["cpu_s"] for half in ("-0.2", "0.2-")]
    assert min(halves) > 0
    assert sum(halves) == pytest.approx(result.summary()["cpu_s"], abs=2e-6)


@pytest.mark.parametrize("view", ["hotspots", "top-down", "modules"])
def test_csv_has_the_columns_of_json(result, view):
    text = result.sonde("report", result.path, "--view", view, "--format", "csv", "--limit", "2")
    rows = list(csv.DictReader(io.StringIO(text.stdout)))
    expected = result.rows(view, "--limit", "2")
    assert len(rows) == 2
    assert [list(row) for row in rows] == [list(row) for row in expected]
    assert float(rows[0]["total_s"]) == expected[0]["total_s"]


def test_functions_lists_those_never_sampled(result):
    rows = by_function(result.sonde.json("report", result.path, "--functions", "phases")["rows"])
    assert rows["never_called"]["has_lines"]


@pytest.mark.parametrize(
    "view",
    ["", "--view top-down", "--view modules", "--view bottom-up", "--group-by thread,function"],
)
def test_text_fits_the_width(result, view):
    text = result.sonde("report", result.path, *view.split(), env={"COLUMNS": "72"}).stdout
    assert "phases" in text and "\033" not in text
    assert max(len(line) for line in text.splitlines() if " " in line.strip()[20:]) <= 72


@pytest.mark.parametrize("view", ["hotspots", "top-down", "threads"])
def test_a_narrow_terminal_loses_figures_and_keeps_names(result, view):
    width = 76 if view == "threads" else 56
    text = result.sonde("report", result.path, "--view", view, env={"COLUMNS": str(width)}).stdout
    assert max(map(len, text.splitlines())) <= width
    assert "TID" in text if view == "threads" else "second_phase" in text and "libc.so.6" in text


@pytest.mark.parametrize("command", ["report", "export"])
def test_an_empty_selection_says_why(result, command):
    for option, value, reason in [
        ("--time", "50-60", "ends at"),
        ("--pid", 1, "no such process"),
        ("--thread", "pha", "whole name"),
        ("--module", "libc", "--view modules"),
        ("--cpu", 4000, "nothing is selected"),
    ]:
        assert reason in result.sonde(command, result.path, "--format", "csv", option, value).stderr


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_has_colour_unless_told_not_to(result, no_colour):
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "w") as terminal:
        environment = {"TERM": "xterm", "NO_COLOR": no_colour}
        result.sonde("report", result.path, "--view", "summary", stdout=terminal, env=environment)
        assert (b"\033[" in screen.read(4096)) == (not no_colour)


def test_kernel_time_is_shown_to_a_user_who_cannot_sample_it(user_sonde):
    result = user_sonde.record("--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100")
    summary = result.summary()
    assert not summary["kernel_sampled"]
    assert result.folded()[("dd", "[kernel]")] / 1e6 > 0.7 * summary["cpu_s"]


def test_names_from_the_target_stay_text(sonde, workload, tmp_path):
    program = shutil.copy(workload("phases.c"), tmp_path / os.fsdecode(b"=a;b\n\033[2J\xff"))
    result = sonde.record("--", program)
    assert "\033" not in result.recording.stderr
    assert "=a:b\\x0a\\x1b[2J\\xff" in {stack[0] for stack in result.folded()}
    table = sonde("report", result.path, "--view", "modules", "--format", "csv").stdout
    assert next(csv.DictReader(io.StringIO(table)))["module"] == "'=a;b\\x0a\\x1b[2J\\xff"


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["--view", "hot"], "choose from summary"),
        (["--fromat", "csv"], "--format"),
        (["--function", "never_called"], "never_called is in phases, but was never sampled"),
        (["--function", "recrse"], "the nearest is recurse"),
        (["--function", "recurse", "--thread", "second"], "not within these filters"),
        (["--view", "callers"], "--function"),
        (["--view", "waits", "--sort", "name"], "--sort"),
        (["--view", "top-down", "--group-by", "cpu"], "leave out --view"),
        (["--group-by", "thread,colour"], "choose from host"),
        (["--time", "3-1"], "must be after"),
        (["--time", "5"], "not a range"),
        (["--pid", "me"], "not a whole number"),
        (["--focus", "("], "--focus"),
        (["--metric", "joules"], "choose from"),
        (["--functions", "absent.so"], "--view modules"),
    ],
)
def test_a_bad_option_gets_one_line(result, arguments, words):
    failed = result.sonde("report", result.path, *arguments, status=2)
    assert failed.stdout == "" and failed.stderr.count("\n") == 1 and words in failed.stderr


def test_a_full_disk_is_an_error_and_a_closed_pipe_is_not(result):
    with open("/dev/full", "w") as full:
        assert "No space" in result.sonde("report", result.path, stdout=full, status=2).stderr
        large = result.sonde(
            "report", result.path, "--functions", "libc.so.6", stdout=full, status=2
        )
        assert "No space" in large.stderr or "is full" in large.stderr
    export = ["export", result.path, "--format", "folded"]
    assert "No space" in result.sonde(*export, "-o", "/dev/full", status=2).stderr
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        assert result.sonde(*export, stdout=closed).stderr == ""


def test_help_and_usage_errors(sonde):
    assert sonde("--version").stdout.startswith("sonde ")
    assert sonde("help", "report").stdout == sonde("report", "--help").stdout
    assert "Examples:" in sonde("export", "-h").stdout
    assert "did you mean 'report'" in sonde("reprot", status=2).stderr
    assert "missing" in sonde("report", status=2).stderr
    assert "--absent" in sonde("record", "--absent", "--", "true", status=125).stderr
