"""What to profile: several PIDs, a name, a cgroup, the whole system, a container."""

import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
from pytest import approx

from live import TALKING, recording, seconds, tell
from machine import wait_until


@pytest.fixture
def copy_of_split(workload, public_path):
    """Each copy has a name of its own, which is its process's in the folded stacks."""
    return lambda name: shutil.copy(workload("split.c"), public_path / name)


def processes(result):
    return {stack[0] for stack in result.folded().through("main", "outer_a", "hot_a")}


def test_several_pids(sonde, spawn, copy_of_split):
    one, two, _ = (spawn(copy_of_split(name), 60) for name in ("one", "two", "three"))
    assert processes(sonde.record("-p", f"{one.pid}, {two.pid}", "-d", 0.5)) == {"one", "two"}


@pytest.mark.parametrize("length", [8, 24])
def test_a_name_matches_exactly(sonde, spawn, copy_of_split, length):
    name = "p" + uuid.uuid4().hex[:length]
    program = copy_of_split(name)
    wanted = [spawn(program, 60).pid for _ in range(2)]
    other = spawn(copy_of_split(f"{name}x"), 60).pid
    result = sonde.record("--name", name, "-d", 0.5)
    for pid in wanted:
        assert result.folded("--pid", pid).share("hot_a") > 0.4
    assert (
        sonde("export", result.path, "--format", "folded", "--pid", other, status=None).stdout == ""
    )
    assert "no process" in sonde("record", "--name", name[:-1], status=2).stderr


def test_no_children(sonde, workload, spawn):
    program = spawn(workload("collect/family.c"), **TALKING)
    program.stdout.readline()
    with recording(sonde, "-p", program.pid, "--no-children") as live:
        tell(program)
        folded = live.finish().folded()
    assert seconds(folded, "in_new_thread") == approx(0.2, abs=0.04)
    assert folded.total / 1e6 == approx(0.4, abs=0.06)


def test_the_whole_system(sonde, spawn, copy_of_split):
    spawn(copy_of_split("early"), 60)
    with recording(sonde, "-a", "-d", 1.5) as live:
        subprocess.run([copy_of_split("late"), "0.1"], check=True)
        result = live.finish()
    assert {"early", "late"} <= processes(result)
    assert seconds(result.folded(), "late") == approx(0.1, abs=0.04)
    assert result.summary()["cpu_s"] < 1.1 * os.cpu_count() * result.summary()["duration_s"]


def test_the_whole_system_for_an_ordinary_user(user_sonde, account, spawn, copy_of_split):
    spawn(copy_of_split("mine"), 60, user=account)
    spawn(copy_of_split("roots"), 60)
    result = user_sonde.record("-a", "-d", 0.5)
    assert "mine" in processes(result) and "roots" not in processes(result)
    assert "--sudo" in result.recording.stderr


@pytest.fixture
def cgroup(cleanup):
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    root = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
    if not root or not os.access(root, os.W_OK):
        pytest.skip("this machine has no writable cgroup2 mount")
    path = Path(root, f"sonde-test-{os.getpid()}")
    (path / "inner").mkdir(parents=True)
    cleanup.callback(
        wait_until, lambda: not subprocess.call(["rmdir", path / "inner", path]), "rmdir"
    )
    return path


def test_a_cgroup_and_those_below_it(sonde, cgroup, spawn, copy_of_split):
    inside, below, _ = (spawn(copy_of_split(name), 60) for name in ("inside", "below", "outside"))
    (cgroup / "cgroup.procs").write_text(str(inside.pid))
    (cgroup / "inner" / "cgroup.procs").write_text(str(below.pid))
    assert processes(sonde.record("--cgroup", f"/{cgroup.name}", "-d", 0.7)) == {"inside", "below"}
    [clock, _] = sonde.json("stat", "--cgroup", f"/{cgroup.name}", "-d", 0.2, "-e", "task-clock")[
        "rows"
    ]
    assert clock["count"] > 0
    assert "no cgroup" in sonde("record", "--cgroup", "no/such", status=2).stderr


def test_ptrace_follows_a_move_into_a_cgroup(sonde, cgroup, spawn, copy_of_split):
    mover, _ = (spawn(copy_of_split(name), 60) for name in ("mover", "outside"))
    with recording(sonde, "--engine", "ptrace", "--cgroup", cgroup, "-d", 1.5) as live:
        (cgroup / "inner" / "cgroup.procs").write_text(str(mover.pid))
        assert processes(live.finish()) == {"mover"}


def test_a_container_from_its_host(sonde, spawn, workload, public_path):
    outside = shutil.copy("/bin/sleep", public_path / "program")
    script = f"mount -t tmpfs none {public_path}; cp {workload('split.c')} {outside}"
    script += f"; echo; exec {outside} 60"
    container = spawn("unshare", "--mount", "--pid", "--fork", "sh", "-c", script, **TALKING)
    if not container.stdout.readline():
        pytest.skip("this machine does not allow new namespaces")
    assert processes(sonde.record("-p", container.pid, "-d", 0.5)) == {"program"}


def test_every_cpu_is_covered_wherever_the_agent_is_pinned(sonde, spawn, workload):
    cpus = sorted(os.sched_getaffinity(0))
    program = spawn("taskset", "-c", cpus[-1], workload("split.c"), 60)
    result = sonde.record("--via", f"taskset -c {cpus[0]}", "-p", program.pid, "-d", 0.5)
    assert result.folded("--cpu", cpus[-1]).share("hot_a") > 0.5
