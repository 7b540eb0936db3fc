"""What the machine did meanwhile: the system and timeline views, and the summary's findings."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from machine import wait_until

HOARDER = """
import time
time.sleep(2)
hoard = b"x" * 200_000_000
with open("/dev/null", "wb") as sink:
    sink.write(hoard[:50_000_000])
end = time.process_time() + 0.5
while time.process_time() < end:
    pass
time.sleep(1.5)
"""


def test_the_programs_phases_memory_and_io(sonde, any_sshd):
    result = sonde.record(*any_sshd.arguments, "--", "/usr/bin/python3", "-c", HOARDER)
    system = {row["counter"]: row for row in result.rows("system")}
    assert system["program_rss"]["peak"] == approx(235, abs=40)
    assert system["program_written"]["total"] == approx(50, abs=1)
    modes = "user system interrupts idle iowait steal".split()
    assert sum(system[f"cpu_{mode}"]["mean"] for mode in modes) == approx(100, abs=15)

    timeline = result.rows("timeline")
    assert [row["begin_s"] for row in timeline[:3]] == [0, 0.5, 1]
    assert sum(row["cpu_s"] for row in timeline) == approx(result.summary()["cpu_s"], abs=1e-4)
    assert timeline[1]["cpu_s"] < 0.05 and timeline[0]["program_rss_mb"] < 50
    assert all(row["program_rss_mb"] for row in result.rows("timeline", "--time", "0.68-0.8"))
    early = {row["counter"]: row for row in result.rows("system", "--time", "0-0.8")}
    assert early["program_rss"]["peak"] < 50
    assert "RSS MB" in sonde("report", result.path, "--view", "timeline").stdout


@pytest.mark.exclusive
def test_a_rival_for_the_cpus_is_named(sonde, spawn, workload, public_path):
    rival = shutil.copy(workload("split.c"), public_path / "rival")
    for _ in range(os.cpu_count()):
        spawn(rival, 60)
    result = sonde.record("--", workload("split.c"), 1)
    others = [row for row in result.rows("system") if row["counter"] == "other_process"]
    assert any(row["description"].startswith("rival (pid ") for row in others)
    own = f"(pid {result.rows('threads')[0]['pid']})"
    assert not any(own in row["description"] for row in others)
    assert any("CPUs were" in finding for finding in result.summary()["findings"])


@pytest.fixture
def quarter_of_a_cpu(cleanup):
    """The file that moves a process into a cgroup with that limit."""
    root = Path("/sys/fs/cgroup")
    old = (root / "cpu" / "cpu.cfs_quota_us").exists()
    group = (root / "cpu" if old else root) / f"sonde-test-{os.getpid()}"
    try:
        group.mkdir()
        cleanup.callback(wait_until, lambda: not subprocess.call(["rmdir", group]), "rmdir")
        (group / ("cpu.cfs_quota_us" if old else "cpu.max")).write_text("25000")
    except OSError as error:
        pytest.skip(f"this machine does not let a cgroup's CPU time be limited: {error}")
    return group / "cgroup.procs"


def test_throttling_is_pointed_out(sonde, quarter_of_a_cpu, spawn, workload):
    program = spawn(workload("split.c"), 60)
    quarter_of_a_cpu.write_text(str(program.pid))
    result = sonde.record("-p", program.pid, "-d", 1.5)
    assert "the cgroup was throttled" in result.recording.stderr
    system = {row["counter"]: row for row in result.rows("system")}
    assert 20 < system["cgroup_throttled"]["mean"] < 160
