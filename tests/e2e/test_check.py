"""`sonde check`: its answers are true, its remedies work, and it leaves nothing behind."""

import errno
import json
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from pytest import approx

from live import has_ended
from machine import BUILD, wait_until

NO_PERF = f"perf={errno.EPERM}"


def check(sonde, *arguments, status=0):
    answer = json.loads(sonde("check", *arguments, "--format", "json", status=status).stdout)
    assert answer["passed"] == (status == 0)
    return answer


def works(answer, *names):
    return [answer["analyses"][name]["works"] for name in names]


def remedies(answer, name):
    return {each["where"]: each["command"] for each in answer["analyses"][name]["remedies"]}


def paranoid_remedy(answer, name):
    """The level that it says to set, here or on the container's host."""
    commands = [each for each in remedies(answer, name).values() if "sysctl" in each]
    (setting,) = commands
    return int(setting.removeprefix("sudo sysctl kernel.perf_event_paranoid="))


def assert_proved(answer):
    proof = answer["proof"]
    assert proof["passed"] and proof["samples"] >= 20
    assert proof["measured_share"] == approx(0.75, abs=proof["tolerance"])
    assert proof["complete_stacks"] >= 0.95


def left_behind(sonde):
    return [path.name for path in sonde.directory.glob("*") if "sonde-" in path.name[:6]]


def test_as_root(sonde):
    answer = check(sonde)
    assert_proved(answer)
    assert answer["engine"] == ("pmu" if answer["pmu"] else "cpu-clock")
    assert set(works(answer, "cpu", "kernel_stacks", "attach", "system", "waits")) == {"yes"}
    assert works(answer, "hardware_events") == ["yes" if answer["pmu"] else "no"]
    assert (answer["uid"], answer["cpus"], answer["process"]) == (0, psutil.cpu_count(), None)
    rate = Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text()
    assert answer["limits"]["perf_event_max_sample_rate"] == int(rate)
    summary = sonde.record("--", "true").summary()
    for fact in "engine", "virtualization", "container", "pmu", "kernel":
        assert answer[fact] == summary[fact]
    if not answer["pmu"] and answer["virtualization"] == "kvm":
        assert "host-passthrough" in remedies(answer, "uarch")["hypervisor"]
    assert left_behind(sonde) == []


def test_text(user_sonde):
    finished = user_sonde("check", input="not for the check\n")
    lines = [" ".join(line.split()) for line in finished.stdout.splitlines()]
    assert "CPU profile yes" in lines
    assert "sonde record --sudo -a" in lines
    assert lines[-1].startswith("Proof passed")
    assert finished.stderr == "" and "\033" not in finished.stdout


def test_a_user_gets_what_the_remedies_promise(user_sonde, sysctl):
    answer = check(user_sonde)
    assert_proved(answer)
    assert works(answer, "cpu", "attach", "tracepoints") == ["yes", "yes", "no"]
    assert works(answer, "kernel_stacks", "system") == ["no", "partly"]
    sysctl("kernel.kptr_restrict", 0)
    for name in "kernel_stacks", "system":
        sysctl("kernel.perf_event_paranoid", paranoid_remedy(answer, name))
        assert works(check(user_sonde), name) == ["yes"]


def test_hidden_kernel_addresses(sonde, sysctl):
    sysctl("kernel.kptr_restrict", 2)
    answer = check(sonde)
    assert works(answer, "kernel_stacks") == ["partly"]
    assert "sysctl kernel.kptr_restrict=1" in " ".join(remedies(answer, "kernel_stacks").values())
    assert Path("/proc/sys/kernel/kptr_restrict").read_text() == "2\n"


def test_a_user_at_paranoid_3(user_sonde, shim, sysctl):
    sysctl("kernel.perf_event_paranoid", 3)
    # Only some kernels give 3 a meaning of its own.
    answer = check(user_sonde, *shim(f"perf={errno.EACCES}"))
    assert_proved(answer)
    assert (answer["engine"], answer["perf_event_paranoid"]) == ("ptrace", 3)
    assert works(answer, "cpu", "kernel_stacks", "memory") == ["partly", "no", "no"]
    assert [paranoid_remedy(answer, name) for name in ("cpu", "kernel_stacks")] == [2, 1]
    if not answer["pmus"]:
        assert "sysctl" not in " ".join(remedies(answer, "uarch").values())


def test_perf_is_refused(sonde, shim):
    answer = check(sonde, *shim(NO_PERF))
    assert_proved(answer)
    assert answer["engine"] == "ptrace"
    assert "seccomp" in answer["engines"]["cpu-clock"]["reason"]
    assert list(remedies(answer, "cpu")) == ["container_host"]
    assert "--cap-add PERFMON" in remedies(answer, "cpu")["container_host"]


def test_no_engine_is_a_failed_check(sonde, shim):
    answer = check(sonde, *shim(NO_PERF, f"ptrace={errno.EPERM}"), status=1)
    assert answer["engine"] == "proc"
    assert works(answer, "cpu", "attach") == ["no", "no"]
    assert "no engine" in answer["proof"]["reason"]


def test_a_profile_without_names_fails_the_proof(sonde, public_path):
    agent = shutil.copy(BUILD / "bin" / "sonde-agentd", public_path)
    subprocess.run(["strip", agent], check=True)
    answer = check(sonde, "--agent-path", agent, status=1)
    assert "do not name" in answer["proof"]["reason"]


def test_over_ssh(sonde, any_sshd, spawn):
    sleeper = spawn("sleep", 600, user=any_sshd.user)
    answer = check(sonde, *any_sshd.arguments, "-p", sleeper.pid)
    assert_proved(answer)
    uid = answer["uid"]
    assert (uid == 0) == (any_sshd.user == "root")
    assert answer["process"] == {"pid": sleeper.pid, "name": "sleep", "uid": uid, "threads": 1}
    assert works(answer, "attach") == ["yes"]


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
def test_another_accounts_process(sonde, user_sonde, user_sshd, shim, spawn, engine):
    sleeper = spawn("sleep", 600, user="nobody")
    client, target = (sonde, user_sshd.arguments)
    if engine == "ptrace":
        client, target = (user_sonde, shim(NO_PERF))
    answer = check(client, *target, "-p", sleeper.pid, status=1)
    assert answer["proof"]["passed"]
    assert works(answer, "attach", "waits") == ["no", "no"]
    assert "belongs to nobody" in answer["analyses"]["attach"]["reason"]
    command = shlex.split(remedies(answer, "attach")["client"])
    assert command == ["sonde", "record", *target, "--sudo", "-p", str(sleeper.pid)]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["-p", 2**31 - 1], "there is no process"),
        (["-p", "nginx"], "-p"),
        (["--format", "csv"], "--format"),
        (["--via", "false"], "false"),
    ],
)
def test_an_error_is_no_verdict(sonde, arguments, cause):
    failed = sonde("check", *arguments, status=2)
    assert cause in failed.stderr and failed.stderr.count("\n") == 1
    assert failed.stdout == "" and left_behind(sonde) == []


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interruption_leaves_nothing(sonde, number, status):
    def stored():
        return any(path.stat().st_size for path in sonde.directory.glob("sonde-*/*/streams/0"))

    with sonde.start("check") as process:
        wait_until(stored, "the proof to begin")
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.communicate(timeout=30)[0] == ""
        assert process.returncode == status
        wait_until(lambda: all(map(has_ended, family)), "its processes to end")
    assert left_behind(sonde) == []
