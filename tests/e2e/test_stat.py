"""`sonde stat`, with the events that need no PMU."""

import contextlib
import csv
import json
import signal
from pathlib import Path

import psutil
import pytest
from pytest import approx

from live import TALKING, tell
from machine import wait_until

PAGES = 5000


@pytest.fixture
def faults(workload):
    return workload("events/faults.c")


def counts(text):
    return {row["event"]: row["count"] for row in json.loads(text)["rows"]}


def test_a_command_and_its_children(sonde, any_sshd, faults):
    script = f"{faults} {PAGES}; {faults} {PAGES}; exit 3"
    done = sonde("stat", *any_sshd.arguments, "--format=json", "--", "sh", "-c", script, status=3)

    found = counts(done.stdout)
    assert found["page-faults"] == approx(8 * PAGES, abs=600)
    assert 0 < found["task-clock"] / 1e9 < found["elapsed"]
    for event in ("context-switches", "cycles"):
        assert (event in found) != (event in done.stderr)


def test_no_children(sonde, faults):
    script = f"{faults} {PAGES}; true"
    done = sonde("stat", "--no-children", "--format=json", "--", "sh", "-c", script)
    assert 0 < counts(done.stdout)["page-faults"] < 500


def test_formats_and_streams(sonde, faults, tmp_path):
    event = "syscalls:sys_enter_getppid"
    done = sonde("stat", "-e", event, "--", "sh", "-c", f"{faults} 10; echo out")
    assert done.stdout == "out\n"
    assert done.stderr.splitlines()[1].split()[0] == event

    sonde("stat", "-e", event, "--format=csv", "-o", "totals", "--", faults, 10)
    row = next(csv.DictReader((tmp_path / "totals").read_text().splitlines()))
    assert (row["event"], row["count"], float(row["running_percent"])) == (event, "100", 100)
    assert "exists" in sonde("stat", "-o", "totals", "--", "true", status=125).stderr
    sonde("stat", "-o", "none", "--", "no-such-program", status=127)
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("scope", ["-p", "-a"])
def test_an_attach_ends_with_the_process_or_at_ctrl_c(sonde, faults, spawn, scope):
    program = spawn(faults, PAGES, "wait", **TALKING)
    program.stdout.readline()
    what = ["-p", program.pid] if scope == "-p" else ["-a"]
    with sonde.start("stat", *what, "-e", "page-faults", "--format=json") as client:
        wait_until(lambda: is_counting(client), "the counting to begin")
        tell(program)
        program.wait()
        if scope == "-a":
            client.send_signal(signal.SIGINT)
        found = counts(client.communicate(timeout=30)[0])
    assert client.returncode == 0
    assert 4 * PAGES <= found["page-faults"] < (4 * PAGES + 100 if scope == "-p" else 1e9)


def is_counting(client):
    """The session has its events, and has gone on to wait in its loop."""
    for process in psutil.Process(client.pid).children(recursive=True):
        with contextlib.suppress(OSError):
            links = [str(fd.readlink()) for fd in Path(f"/proc/{process.pid}/fd").iterdir()]
            if links.count("anon_inode:[perf_event]") >= 2 and process.status() == "sleeping":
                return True
    return False


def test_mistakes(sonde, user_sonde):
    assert "no process 4194303" in sonde("stat", "-p", 4194303, status=2).stderr
    assert "belongs to root" in user_sonde("stat", "-p", 1, status=2).stderr
    assert "'task-clock'" in sonde("stat", "-e", "taskclock", "-a", status=2).stderr
