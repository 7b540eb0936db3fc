"""Pausing, marking, listing and stopping recordings."""

import os
import signal
import stat
import subprocess
import sys

import pexpect
import pytest
from pytest import approx

from driver import Sonde
from live import TALKING, ask, recording, seconds, tell
from machine import as_user, wait_until


@pytest.fixture
def plugin(workload):
    return lambda name: workload("collect/plugin.c", "-shared", "-fPIC", f"-DNAME={name}")


@pytest.fixture
def sleeper(spawn):
    return spawn("sleep", 100)


def states(sonde, *target):
    return {row["session"]: row["state"] for row in sonde.json("session", "list", *target)["rows"]}


def sockets(sonde):
    return list(sonde.directory.glob("**/session-*"))


@pytest.mark.parametrize("engine", ["auto", "ptrace"])
def test_a_pause_counts_nothing_and_keeps_the_mappings(sonde, spawn, workload, plugin, engine):
    program = spawn(workload("collect/host.c"), **TALKING)
    before, during = plugin("before"), plugin("during")
    with recording(sonde, "-p", program.pid, "--engine", engine) as live:
        ask(program, f"{before} 0.3")
        sonde("session", "pause")
        assert list(states(sonde).values()) == ["paused"]
        ask(program, f"{during} 0.6")
        sonde("session", "mark", "--text", "swapped\x1b")
        sonde("session", "resume")
        ask(program, "- 0.3")
        sonde("session", "stop")
        result = live.finish()
    summary, folded = result.summary(), result.folded()
    assert seconds(folded, "main", "run", "before") == approx(0.3, abs=0.06)
    assert seconds(folded, "main", "run", "during") == approx(0.3, abs=0.06)
    assert summary["cpu_s"] == approx(0.6, abs=0.05)
    assert 0.6 < summary["paused_s"] < summary["duration_s"] - 0.6
    assert summary["cpu_s"] + summary["wait_s"] < summary["duration_s"] - summary["paused_s"] + 0.05
    [mark] = result.rows("marks")
    assert mark["text"] == "swapped\\x1b" and 0.9 < mark["time_s"] < summary["duration_s"] - 0.3
    assert "Paused" in live.stderr and "swapped\\x1b" in live.stderr
    assert program.poll() is None and not sockets(sonde)


@pytest.mark.parametrize("engine", ["auto", "ptrace"])
def test_a_child_that_is_born_in_a_pause(sonde, workload, plugin, engine):
    script = f"read _; {workload('collect/host.c')}; true"
    options = "--paused", "--engine", engine, "--", "sh", "-c", script
    with recording(sonde, *options, stdin=subprocess.PIPE) as live:
        tell(live.process)
        ask(live.process, f"{plugin('during')} 0.3")
        sonde("session", "resume")
        ask(live.process, "- 0.3")
        result = live.finish()
    assert seconds(result.folded(), "main", "run", "during") == approx(0.3, abs=0.06)
    assert result.summary()["cpu_s"] == approx(0.3, abs=0.06)


def test_resume_after(user_sonde, account, spawn, workload):
    program = spawn(workload("split.c"), 60, user=account)
    result = user_sonde.record("-p", program.pid, "--resume-after", "500ms", "-d", 1)
    assert 0.5 <= result.summary()["paused_s"] < result.summary()["duration_s"]
    assert result.report("summary", "--time", "-0.49")["samples"] == 0
    assert result.folded().share("main", "outer_a", "hot_a") > 0.3


def test_a_paused_recording_rests_and_ends_with_its_process(sonde, spawn, workload):
    program = spawn(workload("split.c"), 60)
    with recording(sonde, "-p", program.pid, "--paused", "-F", 10000) as live:
        live.await_batches()
        threads = lambda: live.agents()[1].threads()  # noqa: E731
        before = sum(thread.user_time + thread.system_time for thread in threads())
        live.await_batches(2)
        assert sum(thread.user_time + thread.system_time for thread in threads()) - before < 0.025
        program.kill()
        summary = live.finish().summary()
    assert (summary["samples"], summary["cpu_s"], summary["wait_s"]) == (0, 0, 0)
    assert "--resume-after" in live.stderr


def test_several_sessions_over_ssh(sonde, user_sshd, account, spawn):
    target, pid = user_sshd.arguments, spawn("sleep", 100, user=account).pid
    with (
        recording(sonde, *target, "-p", pid, "--session", "one", name="one") as one,
        recording(sonde, *target, "-p", pid, "--session", "two", "--paused", name="two") as two,
    ):
        assert states(sonde, *target) == {"one": "recording", "two": "paused"}
        assert states(sonde) == {}
        assert "--session" in sonde("session", "stop", *target, status=2).stderr
        assert "called x" in sonde("session", "stop", *target, "--session", "x", status=2).stderr
        again = sonde("record", *target, "-p", pid, "--session", "one", status=2)
        assert "already running" in again.stderr
        sonde("session", "stop", *target, "--session", "one")
        one.finish()
        sonde("session", "stop", *target)
        two.finish()
    assert "no session" in sonde("session", "pause", *target, status=2).stderr


def test_stop_lets_a_command_run_on(sonde):
    with recording(sonde, "--", "sh", "-c", "read _; exit 3", stdin=subprocess.PIPE) as live:
        sonde("session", "stop")
        assert list(states(sonde).values()) == ["finishing"]
        assert "not sampling" in sonde("session", "pause", status=2).stderr
        tell(live.process)
        assert live.finish(status=3).summary()["finished"]


def test_a_long_directory_and_a_dead_session(tmp_path, sleeper):
    (directory := tmp_path / ("d" * 150)).mkdir()
    sonde, options = Sonde(directory), ("-p", sleeper.pid, "--session", "n" * 64)
    for name in "first", "second":
        with recording(sonde, *options, name=name) as live:
            assert states(sonde) == {"n" * 64: "recording"}
            live.agents()[1].kill()
            live.finish(status=2)
        assert not sockets(sonde)
    assert states(sonde) == {}


def test_a_stopped_session_is_listed_as_such(sonde, sleeper):
    with recording(sonde, "-p", sleeper.pid, "--session", "stuck") as live:
        (session := live.agents()[1]).suspend()
        try:
            assert states(sonde) == {"stuck": "not answering"}
        finally:
            session.resume()
        assert states(sonde) == {"stuck": "recording"}


def test_another_user_is_refused_even_if_the_socket_is_open_to_all(public_path, account, sleeper):
    sonde = Sonde(public_path)
    with recording(sonde, "-p", sleeper.pid) as live:
        [path] = sockets(sonde)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        os.link(path, public_path / "open")
        path.chmod(0o666)
        script = (
            "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
            "s.settimeout(5); print(s.recv(1))"
        )
        command = [sys.executable, "-c", script, public_path / "open"]
        assert subprocess.check_output(command, **as_user(account)) == b"b''\n"
        assert list(states(sonde).values()) == ["recording"]
        live.process.send_signal(signal.SIGINT)
        live.finish()


@pytest.mark.parametrize(
    "words, advice",
    [
        (["record", "-p", "1", "--session", "../x"], "letters"),
        (["record", "-p", "1", "--resume-after", "5", "-d", "2"], "counts from the start"),
        (["session", "puase"], "pause"),
        (["session", "stop", "--text", "x"], "mark"),
    ],
)
def test_bad_input(sonde, words, advice):
    [line] = sonde(*words, status=2).stderr.splitlines()
    assert advice in line


def test_keys(sonde, sleeper):
    words = ["record", "-o", "keys", "-p", str(sleeper.pid)]
    environment = {**sonde.environment, "TERM": "xterm"}
    with pexpect.spawn(str(sonde.program), words, cwd=sonde.directory, env=environment) as terminal:
        terminal.expect("p pauses")
        assert not terminal.getecho()
        for key, answer in ("p", "Paused:"), ("m", "set mark 1"), ("r", "Recording:"):
            terminal.send(key)
            terminal.expect(answer)
        terminal.send("q")
        wait_until(terminal.getecho, "the terminal's modes")
        terminal.expect(pexpect.EOF)
    summary = sonde.open(sonde.directory / "keys").summary()
    assert summary["finished"] and summary["paused_s"] > 0
    assert [mark["text"] for mark in summary["marks"]] == ["mark 1"]
