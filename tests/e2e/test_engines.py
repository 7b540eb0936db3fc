"""The choice of engine: each step down has its true cause, and a named engine is never swapped."""

import errno

import pytest
from pytest import approx

from live import TALKING, recording, seconds, tell
from machine import wait_until

NO_PERF = f"perf={errno.EPERM}"


def assert_sampled(result, engine, cause):
    summary = result.summary()
    assert summary["engine"] == engine
    assert cause in summary["engine_reason"]
    assert result.folded().share("main", "outer_a", "hot_a") > 0.5


def assert_only_timed(result, *causes):
    summary = result.summary()
    assert (summary["engine"], summary["samples"]) == ("proc", 0)
    for cause in causes:
        assert cause in summary["engine_reason"]
        assert cause in " ".join(result.recording.stderr.split())
    assert result.folded().share("[unsampled]") == 1


@pytest.mark.parametrize(
    "code, cause",
    [
        (errno.EPERM, "a seccomp filter refuses perf_event_open (Operation not permitted)"),
        (errno.ENOSYS, "a seccomp filter refuses perf_event_open (Function not implemented)"),
        (errno.EACCES, "a security module"),
    ],
    ids=["EPERM", "ENOSYS", "EACCES"],
)
def test_perf_is_refused(sonde, shim, workload, code, cause):
    result = sonde.record(*shim(f"perf={code}"), "--", workload("split.c"), 0.4)
    assert_sampled(result, "ptrace", cause)


def test_perf_is_refused_by_paranoid(user_sonde, shim, workload, sysctl):
    sysctl("kernel.perf_event_paranoid", 3)
    # Only some kernels give 3 a meaning of its own.
    result = user_sonde.record(*shim(f"perf={errno.EACCES}"), "--", workload("split.c"), 0.4)
    assert_sampled(result, "ptrace", "kernel.perf_event_paranoid is 3")


def test_a_hardware_event_that_never_fires(sonde, shim, workload):
    result = sonde.record(*shim("dead-pmu"), "--", workload("split.c"), 0.3)
    assert_sampled(result, "cpu-clock", "opens but never fires")


@pytest.mark.parametrize(
    "engine, rule, cause",
    [
        ("pmu", "dead-pmu", "never fires"),
        ("cpu-clock", NO_PERF, "seccomp"),
        ("ptrace", f"ptrace={errno.EPERM}", "seccomp"),
        ("ptrace", "rhel6", "PTRACE_SEIZE"),
    ],
)
def test_a_named_engine_is_never_swapped(sonde, shim, engine, rule, cause):
    failed = sonde("record", *shim(rule), "--engine", engine, "--", "echo", "ran", status=125)
    assert cause in failed.stderr and failed.stderr.count("\n") == 1
    assert failed.stdout == ""


@pytest.mark.parametrize(
    "rules, cause",
    [
        ([f"ptrace={errno.EPERM}"], "--cap-add SYS_PTRACE"),
        ([f"ptrace={errno.EPERM}", "yama"], "Yama"),
        (["rhel6"], "no PTRACE_SEIZE"),
    ],
    ids=["seccomp", "yama", "no-seize"],
)
def test_with_no_engine_there_are_still_times(sonde, shim, workload, rules, cause):
    result = sonde.record(*shim(NO_PERF, *rules), "--", workload("split.c"), 0.3)
    assert_only_timed(result, "perf_event_open", cause)
    assert result.summary()["cpu_s"] == approx(0.3, abs=0.05)


def test_with_no_engine_each_thread_and_child_has_its_time(sonde, shim, workload, spawn):
    program = spawn(workload("collect/family.c"), **TALKING)
    program.stdout.readline()
    with recording(sonde, *shim(NO_PERF, f"ptrace={errno.EPERM}"), "-p", program.pid) as live:
        tell(program)
        result = live.finish()
    assert seconds(result.folded("--thread", "newcomer")) == approx(0.2, abs=0.05)
    assert result.summary()["cpu_s"] == approx(1, abs=0.2)


def test_a_process_that_has_a_tracer(sonde, shim, workload, spawn):
    program = spawn(workload("split.c"), 60)
    spawn("strace", "-o", "/dev/null", "-p", program.pid)
    status = f"/proc/{program.pid}/status"
    wait_until(lambda: "TracerPid:\t0\n" not in open(status).read(), "strace to attach")
    result = sonde.record(*shim(NO_PERF), "-p", program.pid, "-d", 0.3)
    assert_only_timed(result, "already has a tracer, strace")


def test_another_account_s_process_names_its_owner(user_sonde, shim, workload, spawn):
    program = spawn(workload("split.c"), 60)
    failed = user_sonde("record", *shim(NO_PERF), "-p", program.pid, status=2)
    assert "belongs to root; add --sudo" in failed.stderr


def test_waits_are_timed_where_no_engine_may_sample(sonde, shim):
    refused = shim(NO_PERF, f"ptrace={errno.EPERM}")
    summary = sonde.record(*refused, "--", "sh", "-c", "exec sleep 1").summary()
    assert summary["engine"] == "proc"
    assert summary["cpu_s"] + summary["wait_s"] == approx(summary["duration_s"], abs=0.15)
    assert summary["wait_s"] > 0.85
