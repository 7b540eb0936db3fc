"""Sampling under strain: every thread is covered, and every loss is counted."""

import os
import resource
import shutil
import signal

import psutil
import pytest
from pytest import approx

from live import TALKING, ask, recording, seconds, tell
from machine import wait_until


def limited(which, soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(which, (soft, hard))}


def test_more_threads_than_descriptors(user_sonde, account, workload, spawn):
    program = spawn(workload("collect/crowd.c"), 3000, user=account, **TALKING)
    program.stdout.readline()
    limit = limited(resource.RLIMIT_NOFILE, 1024, 4096)
    with recording(user_sonde, "-p", program.pid, "-F", 4000, **limit) as live:
        tell(program)
        result = live.finish()
    assert seconds(result.folded(), "take_turn") == approx(4.5, rel=0.2)


@pytest.mark.parametrize("attempt", range(3))
def test_threads_that_hand_on_during_the_attach(sonde, workload, spawn, attempt):
    program = spawn(workload("collect/relay_race.c"), **TALKING)
    program.stdout.readline()
    with recording(sonde, "-p", program.pid) as live:
        tell(program)
        result = live.finish()
    assert seconds(result.folded(), "last_leg") == approx(0.3, abs=0.05)
    assert result.report("summary", "--focus", "last_leg")["samples"] == approx(300, rel=0.25)


def test_short_threads_silence_no_ring_and_their_time_counts(sonde, workload, spawn):
    program = spawn(workload("collect/churn.c"), **TALKING)
    with recording(sonde, "-p", program.pid) as live:
        used = float(ask(program, ""))
        live.process.send_signal(signal.SIGINT)
        result = live.finish()
    assert seconds(result.folded(), "afterwards") == approx(0.6, abs=0.1)
    assert result.summary()["cpu_s"] == approx(used, rel=0.1)


def test_a_thread_that_calls_exec_is_counted_once(sonde, workload):
    assert sonde.record("--", workload("collect/usurper.c")).summary()["cpu_s"] == approx(
        1, rel=0.1
    )


@pytest.mark.exclusive
def test_a_stopped_agent_counts_its_loss_and_reads_the_maps_again(sonde, workload, spawn):
    a, b = (workload("collect/plugin.c", f"-DNAME=in_{name}", "-shared", "-fPIC") for name in "ab")
    program = spawn(workload("collect/host.c"), **TALKING)
    with recording(sonde, "-p", program.pid) as live:
        _, session = live.agents()
        session.suspend()
        ask(program, f"{a} 0.7")
        ask(program, f"{b} 0.3")
        session.resume()
        ask(program, "- 0.5")
        live.await_batches()
        program.stdin.close()
        result = live.finish()
    summary, folded = result.summary(), result.folded()
    assert summary["lost_samples"] == approx(950, rel=0.25)
    assert summary["samples"] + summary["lost_samples"] == approx(1500, rel=0.15)
    assert seconds(folded, "run", "in_b") == approx(0.5, abs=0.08)
    assert seconds(folded, "in_a") < 0.15
    assert seconds(folded, "[unsampled]") == approx(0.95, abs=0.15)


@pytest.mark.exclusive
def test_a_loss_at_the_very_end_is_counted(sonde, workload, spawn):
    library = workload("collect/plugin.c", "-DNAME=in_a", "-shared", "-fPIC")
    program = spawn(workload("collect/host.c"), **TALKING)
    with recording(sonde, "-p", program.pid) as live:
        _, session = live.agents()
        session.suspend()
        program.communicate(f"{library} 0.5")
        session.resume()
        summary = live.finish().summary()
    assert summary["samples"] + summary["lost_samples"] == approx(500, rel=0.2)


def test_a_stalled_link_bounds_the_memory_and_counts_what_is_shed(sonde, workload, spawn):
    program = spawn(workload("collect/maze.c"), 100, 8)
    with recording(sonde, "-p", program.pid, "-F", 10000) as live:
        live.process.send_signal(signal.SIGSTOP)
        wait_until(
            lambda: psutil.Process(program.pid).cpu_times().user > 6, "the outbox to fill", 100
        )
        live.process.send_signal(signal.SIGCONT)
        live.await_batches()
        live.process.send_signal(signal.SIGINT)
        summary = live.finish().summary()
    assert any(loss["cause"] == "link" for loss in summary["losses"])
    assert summary["samples"] + summary["lost_samples"] == approx(summary["cpu_s"] * 1e4, rel=0.2)
    assert summary["agent_peak_rss_bytes"] < 32e6


@pytest.mark.exclusive
def test_the_window_grows_to_what_the_stack_needs(user_sonde, workload):
    limit = limited(resource.RLIMIT_MEMLOCK, 65536, 65536)
    summary = user_sonde.record("--", workload("collect/maze.c"), 2, 45000, **limit).summary()
    assert 0.9 < summary["complete_stacks"] < 1
    assert summary["samples"] + summary["lost_samples"] == approx(2000, rel=0.1)


@pytest.mark.exclusive
def test_a_second_recording_makes_do_with_smaller_rings(user_sonde, account, workload, spawn):
    program = spawn(workload("split.c"), 60, user=account)
    limit = limited(resource.RLIMIT_MEMLOCK, 65536, 65536)
    with recording(user_sonde, "-p", program.pid, **limit):
        second = user_sonde.record("-p", program.pid, "-d", 0.5, **limit)
    assert "lockable memory is short" in second.recording.stderr
    assert second.folded().share("main", "outer_a", "hot_a") > 0.2


def test_a_rate_above_the_kernels_cap_is_clamped(sonde, workload, sysctl):
    sysctl("kernel.perf_event_max_sample_rate", 2000)
    result = sonde.record("-F", 20000, "--", workload("split.c"), 1)
    assert "2000 Hz" in result.recording.stderr
    assert result.folded().share("hot_a") == approx(0.75, abs=0.05)
    assert result.summary()["cpu_s"] == approx(1, abs=0.1)


@pytest.mark.parametrize("mode", [0o4755, 0o711], ids=["setuid", "unreadable"])
@pytest.mark.parametrize("script", ["exec {} 0.1", "{} 1; true"], ids=["command", "child"])
def test_a_privileged_program_is_not_taken_for_the_kernel(
    user_sonde, workload, public_path, mode, script
):
    program = shutil.copy(workload("split.c"), public_path)
    os.chmod(program, mode)
    result = user_sonde.record("--", "sh", "-c", script.format(program))
    assert "started split, which is setuid" in result.recording.stderr
    assert result.folded().share("[unsampled]") > 0.8
    assert [loss["cause"] for loss in result.summary()["losses"]] == ["exec"]


def test_processes_briefer_than_a_period_are_not_taken_for_the_kernel(user_sonde):
    script = "for i in $(seq 100); do (n=0; while [ $n -lt 1000 ]; do n=$((n + 1)); done); done"
    result = user_sonde.record("-F", 50, "--", "sh", "-c", script)
    assert result.folded().share("[kernel]") < 0.3


def test_a_costly_program_is_sampled_less_and_weighed_the_same(sonde, workload):
    result = sonde.record("--", workload("collect/maze.c", "-DDEPTH=3500", "-Os"), 3.5, 8)
    assert "the rate was lowered" in result.recording.stderr
    assert result.summary()["samples"] < 3300
    assert seconds(result.folded(), "wander") == approx(3.5, abs=0.25)
