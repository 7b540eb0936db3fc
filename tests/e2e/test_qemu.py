"""Profiles on an aarch64 target, from this machine's client."""

import json
import subprocess

import pytest

import qemu
from live import recording
from machine import WORKLOADS

TURNS = 20_000_000


@pytest.fixture(scope="module")
def guest():
    if not (qemu.PACKAGES / "boot").exists():
        pytest.skip("the arm64 kernel has not been fetched: run `make test`")
    with qemu.Guest() as guest:
        yield guest


@pytest.fixture(scope="module")
def split(guest, workload):
    return guest.put(workload("split.c", cc=qemu.COMPILER))


def test_root_samples_cycles(sonde, guest, split):
    result = sonde.record(*guest.arguments("root"), "--", split, 2, deadline=180)

    summary, stacks = result.summary(), result.folded()
    assert summary["engine"] == "pmu"
    assert summary["complete_stacks"] > 0.99
    assert summary["lost_samples"] == 0
    a = stacks.through("main", "outer_a", "hot_a").total
    b = stacks.through("main", "outer_b", "hot_b").total
    assert a + b > 0.9 * stacks.total
    assert a / (a + b) == pytest.approx(0.75, abs=0.03)

    code = sonde.json("annotate", result.path, "outer_a")["rows"]
    call = max(code, key=lambda row: row["total_s"])
    assert (call["instruction"].split()[0], call["target"]) == ("bl", "hot_a")


@pytest.fixture(scope="module")
def loops(guest, workload):
    """The arguments for a program of 8 * TURNS instructions, each of which takes a cycle."""
    program = guest.put(workload("events/loops.c", cc=qemu.COMPILER))
    return [*guest.arguments("root"), "--", program, TURNS]


def test_stat_counts_cycles_and_instructions(sonde, loops):
    names = ["cycles", "instructions:u", "inst_retired", "r8:u"]
    stat = ["stat", "--format=json", "-e", ",".join(names)]
    rows = {row["event"]: row for row in json.loads(sonde(*stat, *loops).stdout)["rows"]}
    for name in names:
        assert rows[name]["count"] == pytest.approx(8 * TURNS, rel=0.1)


def test_uarch_gives_cycles_per_instruction_by_function(sonde, loops):
    result = sonde.record("--analysis", "uarch", *loops, deadline=180)
    assert result.summary()["engine"] == "pmu"
    assert "left out" in result.recording.stderr
    rows = {row["function"]: row for row in result.rows("uarch")}
    assert rows["long_loop"]["instructions"] == pytest.approx(6 * TURNS, rel=0.1)
    assert rows["short_loop"]["cycles"] == pytest.approx(2 * TURNS, rel=0.15)
    assert rows["long_loop"]["cpi"] == pytest.approx(1, abs=0.1)


def test_more_events_than_counters_are_scaled(sonde, loops):
    names = [f"armv8_pmuv3/event=8,config2={number}/" for number in range(12)]
    result = sonde.record("-e", ",".join(names), *loops, deadline=180)
    for event in result.summary()["events"]:
        assert 20 < event["running_percent"] < 80
        assert event["counted"] == pytest.approx(8 * TURNS, rel=0.1)
        assert event["sampled"] == pytest.approx(8 * TURNS, rel=0.2)
    assert "multiplexed" in result.recording.stderr


def test_a_kernel_module_is_named(sonde, guest):
    """The traffic passes through the network driver, which is a module."""
    with recording(sonde, *guest.arguments("root"), "-a") as live:
        guest.run("head -c 3000000 /dev/zero")
        live.process.terminate()
        rows = live.finish().rows()
    sampled = {row["function"] for row in rows if row["module"] == "[virtio_net]"}
    assert sampled & {"start_xmit", "virtnet_poll"}


def test_tasks_through_the_collector_and_the_header(sonde, guest, workload):
    stub, scenes = (
        guest.put(workload(f"tasks/{name}.c", cc=qemu.COMPILER)) for name in ("stub", "scenes")
    )
    command = "sh", "-c", f"{stub} && {scenes} threads 3"
    result = sonde.record(*guest.arguments("root"), "--", *command, deadline=180)
    assert {row["task"]: row["count"] for row in result.rows("tasks")} == {
        "loaded": 2,
        "brief thread": 3,
    }


def build_and_put(guest, workload, source):
    return guest.put(workload(source, cc=qemu.COMPILER))


def check_generated_split(result):
    stacks = result.folded()
    heavy, light = (stacks.through(f"{name}_[j]", "spin_[j]").total for name in ("heavy", "light"))
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.06)
    assert heavy + light > 0.7 * stacks.total
    assert result.summary()["complete_stacks"] >= 0.98


@pytest.mark.parametrize("user", ["root", "user"])
def test_a_perf_map_names_generated_code(sonde, guest, workload, user):
    jit = build_and_put(guest, workload, "jit/copier.c")
    check_generated_split(sonde.record(*guest.arguments(user), "-F", 2999, "--", jit, 100))


def test_python_frames(sonde, guest):
    files = ["usr/bin/python3.11", "usr/lib/python3.11/encodings", "usr/lib/python3.11/os.py"]
    archive = subprocess.check_output(["tar", "-c", "-C", qemu.PACKAGES, *files])
    guest.run("tar -x -C /", input=archive)
    command = ["python3.11", "-S", guest.put(WORKLOADS / "python/turns.py"), 0.4]
    result = sonde.record(*guest.arguments("root"), "-F", 2999, "--", *command, deadline=180)
    check_generated_split(result)


def test_a_user_at_paranoid_3_gets_ptrace_under_yama(sonde, guest, split):
    guest.run("echo 1 >/proc/sys/kernel/yama/ptrace_scope")
    command = ["sh", "-c", f"{split} 2; exit 4"]
    result = sonde.record(*guest.arguments("user"), "--", *command, status=4)

    summary, stacks = result.summary(), result.folded()
    assert summary["engine"] == "ptrace"
    assert "perf_event_paranoid is 3" in summary["engine_reason"]
    assert summary["complete_stacks"] > 0.95
    assert stacks.share("main", "outer_a", "hot_a") == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize("yama, engine", [(0, "ptrace"), (1, "proc")])
def test_yama_decides_an_attach(sonde, guest, split, yama, engine):
    guest.run(f"echo {yama} >/proc/sys/kernel/yama/ptrace_scope")
    pid = int(guest.run(f"{split} 60 >/dev/null 2>&1 & echo $!", user="user"))
    try:
        summary = sonde.record(*guest.arguments("user"), "-p", pid, "-d", 0.3).summary()
    finally:
        guest.run(f"kill {pid}")
    assert summary["engine"] == engine
    assert summary["cpu_s"] > 0
    assert (summary["samples"] == 0) == bool(yama)
    assert ("kernel.yama.ptrace_scope=0" in summary["engine_reason"]) == bool(yama)


def test_ptrace_restarts_the_calls_that_it_breaks_off(sonde, guest, workload):
    fast = [*guest.arguments("user"), "-F", 1000, "--"]
    server = build_and_put(guest, workload, "engines/server.c")
    assert sonde.record(*fast, server, 0.05).recording.stdout.startswith("0 interrupted")
    calls = build_and_put(guest, workload, "engines/calls.c")
    assert sonde.record(*fast, calls, 0.05).folded().share("main", "fetch") > 0.2


def test_ptrace_leaves_a_setuid_helper_its_privileges(sonde, guest, workload):
    program = build_and_put(guest, workload, "engines/privileged.c")
    guest.run(f"cp {program} /bin/helper && chmod 4755 /bin/helper")
    result = sonde.record(*guest.arguments("user"), "-F", 1000, "--", program, "/bin/helper", 10)
    assert result.recording.stdout == "0 failed\n"


@pytest.mark.parametrize("user, engine", [("root", "pmu"), ("user", "ptrace")])
def test_check_proves_each_engine(sonde, guest, user, engine):
    arguments = [*guest.arguments(user), "--format=json"]
    answer = json.loads(sonde("check", *arguments, deadline=180).stdout)
    assert (answer["engine"], answer["pmu"]) == (engine, engine == "pmu")
    assert answer["proof"]["passed"]
    remedies = [each["command"] for each in answer["analyses"]["cpu"]["remedies"]]
    assert ("sudo sysctl kernel.perf_event_paranoid=2" in remedies) == (user != "root")
