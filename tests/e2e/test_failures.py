"""Bad input and broken surroundings: one line, the right status, and nothing lost or left over."""

import os
import signal

import pytest

import stage
from live import has_ended, recording
from machine import wait_until


def complaint(sonde, *arguments, status):
    lines = sonde("record", *arguments, status=status).stderr.splitlines()
    assert len(lines) == 1 and "; " in lines[0], lines
    return lines[0]


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["-p", "4194303"], 2, "no process 4194303"),
        (["-p", "nginx"], 2, "nginx"),
        (["-p", ""], 2, "no PID"),
        ([], 2, "nothing to profile"),
        (["-p", "1", "-d", "0"], 2, "-d"),
        (["-p", "1", "--kill"], 2, "runs on"),
        (["-p", "1", "--", "true"], 125, "choose one"),
        (["--", "no-such-program"], 127, "cannot run no-such-program"),
        (["--", "/etc/passwd"], 126, "cannot run /etc/passwd"),
        (["--cwd", "/no/such/place", "--", "true"], 125, "/no/such/place"),
    ],
)
def test_a_mistake_leaves_no_result(sonde, sshd, arguments, status, words):
    assert words in complaint(sonde, *sshd.arguments, *arguments, status=status)
    assert not list(sonde.directory.glob("*.sonde"))


def test_another_accounts_process_names_its_owner(user_sonde, spawn):
    line = complaint(user_sonde, "-p", spawn("sleep", 60, user="daemon").pid, status=2)
    assert "belongs to daemon" in line and "--sudo-user" in line


def test_an_existing_result_is_never_overwritten(sonde):
    result = sonde.record("--", "true")
    before = result.summary()
    assert "exists" in complaint(sonde, "-o", result.path, "--", "true", status=125)
    assert result.summary() == before


@pytest.fixture
def small_disk(cleanup):
    return cleanup.enter_context(stage.small_disk("16m"))


def test_a_full_disk_keeps_what_was_stored(sonde, small_disk, workload, spawn):
    program = spawn(workload("collect/maze.c"), 100, 8)
    with recording(sonde, "-p", program.pid, name=small_disk / "full.sonde") as live:
        live.await_batches(3)
        stage.fill(small_disk)
        result = live.finish(2)
    assert "No space left" in live.stderr and len(live.stderr.splitlines()) == 1
    assert not result.summary()["finished"]
    assert result.folded().share("wander") > 0.9


def test_a_disk_with_no_room_for_the_header_is_not_the_commands_success(sonde, small_disk):
    room = os.statvfs(small_disk)
    (small_disk / "filler").write_bytes(bytes((room.f_bavail - 1) * room.f_bsize))
    line = complaint(sonde, "-o", small_disk / "full.sonde", "--", "true", status=125)
    assert "cannot store samples" in line


DEAF_AGENT = r"""#!/usr/bin/python3
import os
os.write(1, b"\4\0\0\0\x0a\2\x08\1" + b"\2\0\0\0\x62\0")  # Hello, Header
for _ in range(400):
    os.write(1, b"\2\0\0\0\x78\0" * 10000)  # heartbeats, each of which is answered
"""


def test_an_agent_that_never_reads_cannot_fill_the_clients_memory(sonde, tmp_path):
    agent = tmp_path / "deaf"
    agent.write_text(DEAF_AGENT)
    agent.chmod(0o700)
    assert "does not read" in complaint(sonde, "--agent-path", agent, "-p", 1, status=2)


@pytest.mark.parametrize("victim", ["client", "relay", "session", "sshd"])
def test_whatever_dies_the_program_runs_on_and_the_rest_stops(sonde, sshd, workload, spawn, victim):
    program = spawn(workload("split.c"), 60)
    with recording(sonde, *sshd.arguments, "-p", program.pid, "--linger", 0) as live:
        live.await_batches(3)
        relay, session = live.agents(under=sshd.process)
        login = next(parent for parent in relay.parents() if parent.name() == "sshd")
        processes = {"client": live.process, "relay": relay, "session": session, "sshd": login}
        os.kill(processes[victim].pid, signal.SIGKILL)
        result = live.finish(-signal.SIGKILL if victim == "client" else 2)
    wait_until(lambda: has_ended(relay) and has_ended(session), "the agent to end")
    assert victim == "client" or f"kept in {result.path}" in live.stderr
    assert program.poll() is None and not list(sshd.tmpdir.glob("*/session-*"))
    assert not result.summary()["finished"]
    assert result.folded().share("hot_a") > 0.6


def test_a_silent_agent_is_given_up(sonde, spawn):
    with recording(sonde, "-p", spawn("sleep", 100).pid) as live:
        relay, _ = live.agents()
        relay.suspend()
        live.process.wait(30)
        if not has_ended(relay):
            relay.kill()
        live.finish(2)
    assert "silent for 15 s" in live.stderr


def test_ctrl_c_while_connecting_leaves_nothing(sonde):
    with sonde.start("record", "--via", "sh -c 'echo >reached; exec sleep 60'", "-p", 1) as client:
        wait_until((sonde.directory / "reached").exists, "the prefix to start")
        os.killpg(client.pid, signal.SIGINT)
        assert client.wait(30) == -signal.SIGINT
    assert not list(sonde.directory.glob("*.sonde"))
