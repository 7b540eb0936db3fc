"""Sampling of events beside CPU time, with those that need no PMU."""

import csv
import os
import resource

import pytest
from pytest import approx

from live import TALKING, recording, seconds, tell

PAGES = 20000


@pytest.fixture
def faults(workload):
    return workload("events/faults.c")


def column(result, event, *options, view="hotspots"):
    return {row["function"]: row[event] for row in result.rows(view, *options)}


def lacks_pmu(sonde):
    if sonde("stat", "-e", "cycles", "--", "true", status=None).returncode == 0:
        pytest.skip("this machine has a PMU")


def test_page_faults_by_function_and_stack(sonde, any_sshd, faults):
    result = sonde.record(*any_sshd.arguments, "-e", "page-faults", "--", faults, 5 * PAGES)

    by_function = column(result, "page-faults")
    assert by_function["touch_many"] == approx(15 * PAGES, rel=0.15)
    assert by_function["touch_few"] == approx(5 * PAGES, rel=0.25)
    assert column(result, "page-faults", view="top-down")["main"] == approx(20 * PAGES, rel=0.1)
    stacks = result.folded("--metric", "page-faults")
    assert stacks.share("main", "touch_many") == approx(0.75, abs=0.08)
    [event] = result.summary()["events"]
    assert event["counted"] == approx(20 * PAGES, abs=500)
    assert event["running_percent"] == 100


def test_several_events_are_each_a_metric_and_a_column(sonde, faults):
    events = ["minor-faults:u", "syscalls:sys_enter_getppid", "context-switches"]
    result = sonde.record("-e", ",".join(events[:2]), "-e", events[2], "--", faults, PAGES)

    assert result.folded("--metric", events[1]).share("ask_parent") == 1
    assert result.folded("--metric", events[2]).through("ask_parent").total > 50
    assert result.folded().share("touch_many") > 0.4
    for view in ("hotspots", "top-down", "modules"):
        table = sonde("report", result.path, "--view", view, "--format", "csv").stdout
        assert next(csv.reader(table.splitlines()))[-3:] == events
        heading = sonde("report", result.path, "--view", view).stdout.splitlines()[0]
        assert all(event in heading for event in events)


def test_a_period_is_exact_and_has_a_floor(sonde, faults):
    events = "syscalls:sys_enter_getppid,task-clock"
    result = sonde.record("-e", events, "--period", 1, "--", faults, 10)

    assert "the period of task-clock is raised to 100000" in result.recording.stderr
    summary = result.summary()
    calls = summary["events"][0]
    assert calls["counted"] == 100
    assert 100 - summary["lost_samples"] <= calls["samples"] == calls["sampled"] <= 100


def test_totals_go_on_when_the_events_are_opened_again(sonde, workload):
    """Deep stacks make the agent change the window, which takes new events."""
    program = workload("events/faults.c", "-DFRAME=40000")
    result = sonde.record("-e", "page-faults", "-F", 4000, "--", program, 5 * PAGES)

    [event] = result.summary()["events"]
    assert event["sampled"] == approx(20 * PAGES, rel=0.2)
    assert event["counted"] in (None, approx(20 * PAGES, rel=0.02))


def test_events_keep_their_own_counts_as_children_come_and_go(sonde, faults):
    """On one CPU, so that parent and child give way to each other."""
    script = f"for i in $(seq 20); do {faults} 500; done"
    command = ["--", "taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", script]
    result = sonde.record("-e", "page-faults,syscalls:sys_enter_getppid", *command)

    counted = [event["counted"] for event in result.summary()["events"]]
    assert counted == [approx(20 * 2000, rel=0.1), approx(20 * 100, abs=2)]


def test_the_whole_system(sonde, faults, spawn):
    program = spawn(faults, PAGES, "wait", **TALKING)
    program.stdout.readline()
    with recording(sonde, "-a", "-e", "page-faults", "--period", 500) as live:
        tell(program)
        program.wait()
        live.process.terminate()
        result = live.finish()
    assert column(result, "page-faults", "--pid", program.pid)["touch_many"] == approx(
        3 * PAGES, rel=0.3
    )


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["-e", "page-fualts:u"], "did you mean 'page-faults'?"),
        (["-e", "sched:sched_wakup"], "did you mean 'sched:sched_wakeup'?"),
        (["-e", "NO_SUCH:THING"], "no such event"),
        (["-e", "page-faults,"], "empty name"),
        (["-e", "{cycles,branches}"], "not a list of events"),
        (["-e", "x" * 500], "from 1 to 127 characters"),
        (["-e", "cs:u"], "only in the kernel"),
        (["-e", "page-faults", "--engine", "ptrace"], "only CPU time"),
        (["-e", "page-faults", "--period", "0"], "--period"),
        (["--period", "5"], "name one with -e"),
        (["--analysis", "cache"], "uarch, memory"),
    ],
)
def test_a_mistake_runs_nothing(sonde, tmp_path, arguments, words):
    [line] = sonde("record", *arguments, "--", "touch", "ran", status=125).stderr.splitlines()
    assert words in line
    assert not (tmp_path / "ran").exists() and not list(tmp_path.glob("*.sonde"))


@pytest.mark.parametrize("event", ["context-switches", "page-faults:k", "sched:sched_wakeup"])
def test_an_event_that_needs_root_is_refused_to_a_user(user_sonde, event):
    assert "--sudo" in user_sonde("record", "-e", event, "--", "true", status=125).stderr


def test_with_no_pmu_a_named_event_is_refused(sonde):
    lacks_pmu(sonde)
    said = sonde("record", "-e", "page-faults,instructions", "--", "true", status=125).stderr
    assert "cannot sample instructions: this machine has no PMU" in said


@pytest.mark.parametrize("analysis", ["uarch", "memory"])
def test_with_no_pmu_an_analysis_says_so_at_once_and_goes_on(sonde, faults, spawn, analysis):
    lacks_pmu(sonde)
    program = spawn(faults, PAGES, "wait", **TALKING)
    program.stdout.readline()
    with recording(sonde, "-p", program.pid, "--analysis", analysis) as live:
        assert "no PMU" in live.process.stderr.readline()
        tell(program)
        result = live.finish()
    assert column(result, "page-faults", view=analysis)["touch_many"] == approx(3 * PAGES, rel=0.3)
    assert "no PMU" in result.summary()["notices"][0]
    assert ("Page faults by stack" in live.stderr) == (analysis == "memory")


def test_an_analysis_view_needs_events(sonde):
    result = sonde.record("--", "true")
    assert "--analysis uarch" in sonde("report", result.path, "--view", "uarch", status=2).stderr


def test_ten_thousand_threads(user_sonde, account, workload, spawn):
    program = spawn(workload("collect/crowd.c"), 10000, 0.0003, user=account, **TALKING)
    program.stdout.readline()

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 4096))

    counting = ["stat", "-p", program.pid, "-d", "10ms"]
    assert "page-faults" in user_sonde(*counting, preexec_fn=limit).stdout
    options = ["-F", 10000, "-e", "task-clock", "--period", 200000]
    with recording(user_sonde, "-p", program.pid, *options, preexec_fn=limit) as live:
        tell(program)
        result = live.finish()
    assert seconds(result.folded(), "take_turn") == approx(3, rel=0.4)
    assert result.summary()["events"][0]["counted"] > 3e9
