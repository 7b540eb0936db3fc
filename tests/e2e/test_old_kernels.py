"""RHEL 6 to 9, as far as a shim can play them: what each lacks is refused."""

import subprocess

import pytest
from pytest import approx

from live import TALKING, recording, seconds, tell

RELEASES = ["rhel6", "rhel7", "rhel8", "rhel9"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_launch(sonde, shim, workload, release):
    program = workload("split.c")
    result = sonde.record(*shim(release), "--", "sh", "-c", f"{program} 0.5; exit 3", status=3)
    assert result.summary()["engine"] in ("pmu", "cpu-clock")
    assert result.summary()["duration_s"] >= 0.5
    assert seconds(result.folded(), "main", "outer_a", "hot_a") == approx(0.375, abs=0.05)


@pytest.mark.parametrize(
    "release, engine", [(release, "auto") for release in RELEASES] + [("rhel7", "ptrace")]
)
@pytest.mark.exclusive
def test_an_attach(user_sonde, account, shim, workload, spawn, release, engine):
    program = spawn(workload("collect/family.c"), user=account, **TALKING)
    program.stdout.readline()
    with recording(user_sonde, *shim(release), "--engine", engine, "-p", program.pid) as live:
        tell(program)
        folded = live.finish().folded()
    for function in "in_old_thread", "in_new_thread", "in_old_child", "in_new_child", "after_exec":
        assert seconds(folded, function) == approx(0.2, abs=0.08), function


def test_a_stale_stack_pointer_gives_no_callers(sonde, shim, workload):
    result = sonde.record(*shim("rhel7"), "--", workload("engines/calls.c"), 0.6)
    folded = result.folded()
    assert "stack pointer" in result.recording.stderr
    assert folded.share("main", "fetch") < 0.05
    assert folded.share("main", "compute") > 0.2
    reading = [stack for stack in folded.through("[truncated]") if "vfs_read_[k]" in stack]
    assert reading and all("read" in stack[2] and "_[k]" not in stack[2] for stack in reading)


def test_a_fault_in_generated_code_keeps_its_callers(sonde, shim, spawn):
    script = """function touch(bytes) { for (let at = 0; at < 1e8; at += 4096) bytes[at] = 1; }
    for (let i = 0; ; i++) { touch(new Uint8Array(1e8)); if (i == 2) console.log(); }"""
    node = spawn("node", "-e", script, stdout=subprocess.PIPE)
    node.stdout.readline()
    folded = sonde.record(*shim("rhel7"), "-p", node.pid, "-d", 0.5).folded()
    faults = folded.through("asm_exc_page_fault_[k]")
    assert faults.total > 0.2 * folded.total and faults.share("[truncated]") < 0.1


def test_a_sound_kernel_keeps_the_callers_of_a_system_call(sonde, shim, workload):
    result = sonde.record(*shim("rhel8"), "--", workload("engines/calls.c"), 0.6)
    assert "stack pointer" not in result.recording.stderr
    assert result.folded().share("main", "fetch") > 0.4
