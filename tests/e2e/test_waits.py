"""Waits: the split adds up, and blocked time has its stack, call and object, with every engine."""

import errno
import signal
import subprocess
import time

import pytest
from pytest import approx

from live import recording, seconds

ZOO = "waits/zoo.c"
PRINTING = {"stdout": subprocess.PIPE, "text": True}
NO_PERF = f"perf={errno.EPERM}"
# The shim's rules for each way in which switches are learned of.
ENGINES = {"perf": [], "ptrace": [NO_PERF], "no-switches": ["rhel6"]}


@pytest.fixture(params=ENGINES)
def engine(request, shim):
    return shim(*ENGINES[request.param]) if ENGINES[request.param] else []


def by(rows, key):
    """The first row for each value, which is the largest."""
    return {row[key]: row for row in reversed(rows)}


def total(rows, column, **wanted):
    return sum(row[column] for row in rows if wanted.items() <= row.items())


def test_a_pools_waits_share_a_row(sonde, workload):
    result = sonde.record("--", workload("waits/pool.c"))
    first, locks = result.rows("waits")[0], result.rows("locks")
    assert (first["object"], first["threads"], first["caller"]) == ("8 addresses", 8, "await_work")
    assert first["wait_s"] == approx(total(locks, "wait_s", caller="await_work"), abs=1e-5)


def test_each_kind_of_wait_for_an_ordinary_user(user_sonde, workload, engine):
    result = user_sonde.record(*engine, "--", workload(ZOO), 0.7, user_sonde.directory)
    waits, folded = by(result.rows("waits"), "caller"), result.folded("--metric", "wait")
    expected = {
        "in_sleep": ("clock_nanosleep", ""),
        "in_pipe": ("read", "pipe:["),
        "in_poll": ("poll", "pipe:["),
        "in_epoll": ("epoll", "[eventpoll]"),
        "in_mutex": ("futex", "ledger_lock"),
        "in_condition": ("futex", "never"),
        "in_child": ("wait4", "cub (pid "),
        "in_flock": ("flock", str(user_sonde.directory / "lock")),
        "in_open": ("openat", "fifo"),
        "in_socket": ("recvfrom", f"tcp 127.0.0.1:{result.recording.stdout.strip()}"),
        "in_uring": ("io_uring_enter", "[io_uring]"),
        "in_fault": ("[page fault]", ""),
    }
    for caller, (cause, thing) in expected.items():
        if caller in ("in_uring", "in_fault") and caller not in waits:
            continue  # this kernel refuses the call, and the thread has ended
        assert cause in waits[caller]["cause"] and waits[caller]["object"].startswith(thing)
        assert seconds(folded, "begin", caller) >= 0.6, caller
    assert folded.share("[truncated]") < 0.02

    locks = by(result.rows("locks"), "kind")
    assert locks.keys() == {"mutex", "file"}
    assert (locks["mutex"]["lock"], locks["mutex"]["holder"]) == ("ledger_lock", "zoo")


@pytest.mark.parametrize("flags", [["-O0"], ["-fno-omit-frame-pointer"], ["-static"]], ids="".join)
def test_stacks_are_whole_however_the_program_was_built(sonde, workload, flags):
    program = workload(ZOO, "-fno-omit-frame-pointer", *flags)
    result = sonde.record("--", program, 0.2, sonde.directory)
    folded = result.folded("--metric", "wait")
    assert folded.share("[truncated]") < 0.02
    assert seconds(folded, "begin", "in_pipe") >= 0.2
    assert by(result.rows("waits"), "caller")["in_mutex"]["object"] == "ledger_lock"


def test_waits_that_cross_both_ends(sonde, workload, spawn, engine):
    program = spawn(workload(ZOO), 60, sonde.directory, **PRINTING)
    program.stdout.readline()
    result = sonde.record(*engine, "-p", program.pid, "-d", 1.5)
    summary, threads = result.summary(), result.rows("threads")
    assert len(threads) >= 12
    for thread in threads:
        assert thread["total_s"] == approx(summary["duration_s"], rel=0.02), thread
        assert thread["idle"]
    assert summary["idle_threads"] == len(threads)
    assert summary["idle_s"] == approx(summary["wait_s"])
    assert "idle throughout" in result.recording.stderr
    assert "Blocked" in result.recording.stderr

    part = by(result.rows("waits", "--time", "0.7-1.2"), "caller")
    assert part["in_pipe"]["wait_s"] == approx(0.5, abs=0.001)


def test_many_short_waits_weigh_as_much_as_one_long_one(sonde, workload, engine):
    result = sonde.record(*engine, "--", workload("waits/naps.c"), 2)
    blinks, naps, slumber, rounds = map(float, result.recording.stdout.split())
    waits, (thread,) = result.rows("waits"), result.rows("threads")
    blink, nap, long = (total(waits, "wait_s", caller=name) for name in ("blink", "nap", "slumber"))
    # By the program's own clock, a sleep includes the wait for a CPU that follows it.
    slack = 0.15 + thread["runnable_s"]
    assert blink + nap == approx(blinks + naps, abs=slack)
    assert long == approx(slumber, abs=slack)
    assert nap > blink > 0
    assert thread["waits"] == approx(2 * rounds, rel=0.5)
    assert thread["total_s"] == approx(result.summary()["duration_s"], rel=0.02, abs=0.03)
    assert result.summary()["stream_bytes"] < 20000


def test_waiting_for_a_cpu(sonde, workload, spawn, engine):
    program = spawn(workload("waits/threads.c"), "busy", 3, 60, **PRINTING)
    program.stdout.readline()
    result = sonde.record(*engine, "-p", program.pid, "-d", 2)
    summary = result.summary()
    for thread in result.rows("threads", "--thread", "busy"):
        assert thread["total_s"] == approx(summary["duration_s"], rel=0.02)
        assert thread["runnable_s"] > 1.5 * thread["running_s"] > 0
        assert thread["blocked_s"] < 0.1 * thread["total_s"]
    assert summary["idle_threads"] == 1
    assert any("waiting for a CPU" in finding for finding in summary["findings"])
    levels = result.rows("concurrency")
    assert total(levels, "seconds") == approx(summary["duration_s"], abs=0.001)
    mean = sum(row["running"] * row["seconds"] for row in levels)
    assert mean == approx(summary["cpu_s"], rel=0.1)


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_ping_pong_adds_up_in_a_few_rows(sonde, workload, spawn, cpus):
    program = spawn(workload("waits/threads.c"), "pong", cpus, 10**10)
    time.sleep(0.1)
    result = sonde.record("-p", program.pid, "-d", 1.5)
    summary, threads = result.summary(), result.rows("threads")
    assert [row["total_s"] for row in threads] == approx([summary["duration_s"]] * 2, rel=0.02)
    assert total(threads, "waits") > 100
    assert summary["stream_bytes"] < 5000 + 20 * summary["samples"]


@pytest.mark.exclusive
def test_a_program_that_switches_very_often_is_polled(user_sonde, workload):
    threads, naps = workload("waits/threads.c"), workload("waits/naps.c")
    script = f"{threads} pong 1 300000; {naps} 0.6"
    result = user_sonde.record("--", "sh", "-c", script)
    assert any("polled" in notice for notice in result.summary()["notices"])
    first, second = (row for row in result.rows("threads") if row["process"] == "threads")
    assert first["total_s"] == approx(second["total_s"], rel=0.02, abs=0.03)
    assert first["waits"] + second["waits"] > 50000
    assert total(result.rows("waits"), "wait_s", caller="slumber") == approx(0.3, abs=0.08)


def test_a_program_that_switches_less_is_not(sonde, workload):
    assert not any(
        "polled" in notice
        for notice in sonde.record("--", workload("waits/naps.c"), 0.4).summary()["notices"]
    )


def test_a_contended_mutex(sonde, workload):
    result = sonde.record("--", workload("waits/threads.c"), "mutex", 3, 1)
    (lock,) = result.rows("locks", "--thread", "mutex")
    assert (lock["lock"], lock["kind"], lock["caller"]) == ("turnstile", "mutex", "mutex")
    assert (lock["waiters"], lock["holder"]) == (3, "mutex")
    assert lock["wait_s"] > 1 and lock["count"] > 10


def test_spinning(sonde, workload):
    result = sonde.record("--", workload("waits/threads.c"), "spin", 2, 0.5)
    lock = result.rows("locks")[0]
    assert (lock["kind"], lock["caller"], lock["wait_s"]) == ("spin", "spin", 0)
    assert lock["spin_s"] > result.summary()["cpu_s"] / 2


def test_metrics_and_tables_agree(sonde, workload):
    result = sonde.record("--", workload("waits/naps.c"), 0.6)
    summary = result.summary()
    cpu_s, wait_s = summary["cpu_s"], summary["wait_s"]
    assert wait_s == approx(summary["runnable_s"] + summary["blocked_s"], abs=1e-5)
    for metric, expected in ("cpu", cpu_s), ("wait", wait_s), ("wall", cpu_s + wait_s):
        assert result.folded("--metric", metric).total / 1e6 == approx(expected, abs=1e-4)
        for view in "hotspots", "top-down", "modules":
            rows = result.rows(view, "--metric", metric)
            assert total(rows, "self_s") == approx(expected, abs=1e-3)
            assert total(rows, "self_wait_s") == approx(wait_s, abs=1e-3)
    assert total(result.rows("timeline"), "wait_s") == approx(wait_s, abs=1e-3)
    assert by(result.rows(), "function")["slumber"]["wait_s"] >= 0.29
    assert "Wait s" in result.recording.stderr


def test_no_waits(sonde, workload):
    result = sonde.record("--no-waits", "--", workload("waits/naps.c"), 0.2)
    assert result.summary()["wait_s"] == 0
    assert all("wait_s" not in row for row in result.rows())
    assert result.rows("threads")[0]["blocked_s"] is None
    assert "--no-waits" in sonde("report", result.path, "--view", "waits", status=2).stderr


def test_times_are_given_where_stacks_are_hidden(user_sonde, workload):
    result = user_sonde.record("--", workload("waits/threads.c"), "secret", 1, 0.5)
    assert total(result.rows("waits"), "wait_s", cause="[hidden]") >= 0.95
    assert any("no stacks" in text and "--sudo" in text for text in result.summary()["notices"])


def test_idle_threads_cost_no_bytes_and_outlive_a_cut(sonde, workload, spawn):
    program = spawn(workload("waits/threads.c"), "idle", 1000, 60, **PRINTING)
    program.stdout.readline()
    with recording(sonde, "-p", program.pid) as live:
        growth = 1000
        while growth >= 1000:
            before = live.stored
            live.await_batches(2)
            growth = live.stored - before
        live.process.kill()
        live.finish(-signal.SIGKILL)
    summary = live.result.summary()
    assert not summary["finished"]
    row = by(live.result.rows("waits"), "caller")["idle"]
    assert row["threads"] == 1000
    assert row["wait_s"] == approx(1000 * summary["duration_s"], rel=0.05)


def test_lost_switches_leave_the_sum_right(sonde, workload, spawn):
    program = spawn(workload("waits/threads.c"), "pong", 1, 10**10)
    with recording(sonde, "-p", program.pid, "-d", 2) as live:
        session = live.agents()[1]
        session.suspend()
        time.sleep(0.8)
        session.resume()
        summary = live.finish().summary()
    assert 0 < summary["lost_samples"] < 2500
    for thread in live.result.rows("threads"):
        assert thread["total_s"] == approx(summary["duration_s"], rel=0.02)


def test_a_shell_with_many_children_adds_up(sonde):
    result = sonde.record("--", "sh", "-c", "for i in $(seq 300); do /bin/true; done")
    shell = result.rows("threads", "--metric", "wall")[0]
    assert shell["total_s"] == approx(result.summary()["duration_s"], rel=0.02, abs=0.02)
