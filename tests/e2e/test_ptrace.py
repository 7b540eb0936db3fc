"""The ptrace engine: its profiles are right, and the program cannot tell that it is there."""

import os
import random
import shutil
import signal
import time
import uuid

import psutil
import pytest
from pytest import approx

from live import TALKING, ask, recording, seconds, tell
from machine import wait_until

PTRACE = ["--engine", "ptrace"]
FAST = [*PTRACE, "-F", 2000]


def split_of(folded, first, second):
    a, b = seconds(folded, *first), seconds(folded, *second)
    return a / (a + b)


def test_orphans_are_profiled_and_the_agents_helpers_are_not(user_sonde):
    result = user_sonde.record(*PTRACE, "--", "sh", "-c", "(timeout 0.6 sleep 9 &); sleep 0.8")
    assert {row["process"] for row in result.rows("threads")} == {"sh", "timeout", "sleep"}


def test_a_known_split(user_sonde, workload):
    result = user_sonde.record(*PTRACE, "-F", 999, "--", workload("split.c"), 4)
    summary, folded = result.summary(), result.folded()
    assert summary["engine"] == "ptrace"
    assert summary["complete_stacks"] > 0.99
    assert summary["cpu_s"] == approx(4, abs=0.1)
    assert folded.share("main", "outer_a", "hot_a") == approx(0.75, abs=0.03)
    assert folded.share("main", "outer_b", "hot_b") == approx(0.25, abs=0.03)


def test_threads_and_children_old_and_new(user_sonde, account, workload, spawn):
    program = spawn(workload("collect/family.c"), user=account, **TALKING)
    program.stdout.readline()
    with recording(user_sonde, *PTRACE, "-p", program.pid) as live:
        tell(program)
        result = live.finish()
    folded = result.folded()
    for function in "in_old_thread", "in_new_thread", "in_old_child", "in_new_child", "after_exec":
        assert seconds(folded, function) == approx(0.2, abs=0.06), function
    assert result.folded("--thread", "newcomer").share("in_new_thread") > 0.7


def test_short_lived_children_and_an_orphan(user_sonde, workload):
    result = user_sonde.record(*PTRACE, "--", workload("engines/brood.c"), 60)
    folded = result.folded()
    assert result.summary()["complete_stacks"] > 0.98
    assert result.summary()["cpu_s"] == approx(1.45, abs=0.12)
    assert seconds(folded, "main", "in_child") == approx(1.2, rel=0.2)
    assert seconds(folded, "main", "in_orphan") == approx(0.2, abs=0.05)


def test_the_agents_own_children_are_not_taken_for_orphans(sonde):
    threads = sonde.record(*PTRACE, "--", "sleep", 0.6).rows("threads")
    assert {row["process"] for row in threads} == {"sleep"}


def test_a_library_in_the_place_of_another(sonde, workload, spawn):
    a, b = (workload("collect/plugin.c", f"-DNAME=in_{name}", "-shared", "-fPIC") for name in "ab")
    program = spawn(workload("collect/host.c"), **TALKING)
    with recording(sonde, *PTRACE, "-p", program.pid) as live:
        assert ask(program, f"{a} 0.3") == ask(program, f"{b} 0.3")
        program.stdin.close()
        folded = live.finish().folded()
    assert seconds(folded, "main", "run", "in_a") == approx(0.3, abs=0.05)
    assert seconds(folded, "main", "run", "in_b") == approx(0.3, abs=0.05)


@pytest.mark.parametrize("flags", [[], ["-DLONG"]], ids=["short", "long"])
def test_time_in_a_system_call_is_under_its_caller(user_sonde, workload, flags):
    result = user_sonde.record(*PTRACE, "-F", 1000, "--", workload("engines/calls.c", *flags), 1.5)
    reading = float(result.recording.stdout)
    assert result.folded().share("main", "fetch") == approx(reading, abs=0.06)


def test_a_name(sonde, workload, spawn, public_path):
    name = "p" + uuid.uuid4().hex[:8]
    spawn(shutil.copy(workload("split.c"), public_path / name), 60)
    assert sonde.record(*PTRACE, "--name", name, "-d", 0.5).folded().share(name, "_start") > 0.7


def test_the_whole_system(user_sonde, account, workload, spawn, public_path):
    """An ordinary user's, so that only this account's processes are ever stopped."""
    names = ["early", "late", "foreign"]
    early, late, foreign = (shutil.copy(workload("split.c"), public_path / n) for n in names)
    spawn(early, 60, user=account)
    spawn(foreign, 60)
    with recording(user_sonde, *PTRACE, "-a") as live:
        spawn(late, 0.3, user=account).wait()
        live.process.send_signal(signal.SIGINT)
        folded = live.finish().folded()
    assert {stack[0] for stack in folded.through("main", "outer_a", "hot_a")} == {"early", "late"}
    assert seconds(folded, "foreign", "[unsampled]") > 0
    assert "is left alone" in live.stderr


def test_idle_threads_are_never_stopped(sonde, workload, spawn):
    program = spawn(workload("collect/crowd.c"), 1000, **TALKING)
    program.stdout.readline()
    with recording(sonde, *PTRACE, "-p", program.pid) as live:
        live.await_batches(2)
        live.process.send_signal(signal.SIGINT)
        assert live.finish().summary()["samples"] == 0


def test_an_epoll_server_sees_no_interruption(user_sonde, workload):
    result = user_sonde.record(*FAST, "--", workload("engines/server.c"), 2)
    assert result.recording.stdout == "0 interrupted, many served\n"
    folded = result.folded()
    assert split_of(folded, ["serve", "parse"], ["serve", "reply"]) == approx(0.75, abs=0.08)


def test_a_thread_on_its_way_into_a_wait_is_not_woken(user_sonde, workload):
    result = user_sonde.record(*FAST, "--", workload("engines/dozer.c"), 2)
    assert result.recording.stdout == "0 wrong\n"


def makes_progress(pid):
    process = psutil.Process(pid)
    before = process.cpu_times().user
    return wait_until(lambda: process.cpu_times().user > before, "the program to run", 10)


def test_signals_and_job_control_pass(sonde, workload, spawn):
    program = spawn(workload("engines/signals.c"), **TALKING)
    process = psutil.Process(program.pid)
    assert ask(program, "") == "0\n"
    with recording(sonde, *FAST, "-p", program.pid) as live:
        for _ in range(20):
            for _ in range(500):
                program.send_signal(signal.SIGRTMIN)
            program.send_signal(signal.SIGSTOP)
            assert os.WIFSTOPPED(os.waitpid(program.pid, os.WUNTRACED)[1])
            time.sleep(0.01)
            wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "it to stay stopped")
            program.send_signal(signal.SIGCONT)
            makes_progress(program.pid)
        wait_until(lambda: ask(program, "") == "10000\n", "every signal", 10)
        program.terminate()
        assert program.wait(10) == -signal.SIGTERM
        assert live.finish().summary()["samples"] > 0


def catch_holding(session, program):
    """Stops the agent again and again, until it is caught with the program in its hands."""
    chance = random.Random(1)

    def caught():
        for _ in range(20):
            session.resume()
            time.sleep(chance.uniform(0.0005, 0.002))
            session.suspend()
            time.sleep(0.001)
            if program.status() == psutil.STATUS_TRACING_STOP:
                return True
        return False

    wait_until(caught, "a stop in mid-sample")


@pytest.mark.parametrize("killed", [False, True], ids=["stopped", "killed"])
def test_the_program_outlives_an_agent_in_mid_sample(sonde, workload, spawn, killed):
    program = psutil.Process(spawn(workload("split.c"), 600).pid)
    with recording(sonde, *FAST, "-p", program.pid) as live:
        _, session = live.agents()
        for _ in range(1 if killed else 5):
            catch_holding(session, program)
            if killed:
                session.kill()
            makes_progress(program.pid)
        if not killed:
            session.kill()


@pytest.mark.exclusive
def test_a_setuid_helper_keeps_its_privileges(user_sonde, workload, public_path):
    program = workload("engines/privileged.c")
    helper = shutil.copy(program, public_path)
    os.chmod(helper, 0o4755)
    result = user_sonde.record(*FAST, "--", program, helper, 60)
    assert result.recording.stdout == "0 failed\n"


@pytest.mark.exclusive
def test_leak_sanitizer_still_reports(user_sonde, workload):
    program = workload("split.c", "-fsanitize=leak")
    script = f"for i in $(seq 40); do {program} 0.005 || exit 1; done; exit 7"
    result = user_sonde.record(*FAST, "-q", "--", "sh", "-c", script, status=7)
    assert result.recording.stderr == ""
    assert seconds(result.folded(), "hot_a") > 0


def test_what_a_debugger_holds_is_left_alone(user_sonde, workload):
    gdb = ["gdb", "-nx", "-batch", "-ex", "run", "--args", workload("split.c"), 0.5]
    result = user_sonde.record(*PTRACE, "--", *gdb)
    assert "exited normally" in result.recording.stdout
    assert "already has a tracer, gdb" in result.recording.stderr
    assert seconds(result.folded(), "split", "[unsampled]") == approx(0.5, abs=0.1)
