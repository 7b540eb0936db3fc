"""`sonde-agentd --daemon`. test_packages.py runs it under systemd."""

import contextlib
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from live import has_ended, sessions
from machine import BUILD, CHECKOUT, as_user, wait_until
from scratch import cgroup2_root

AGENT = BUILD / "bin" / "sonde-agentd"


class Daemon:
    def __init__(self, sonde, spawn, directory):
        self.sonde, self.spawn = sonde, spawn
        self.config, self.log = directory / "agentd.conf", directory / "log"
        self.directory = directory / "standing"
        sonde.environment["SONDE_STANDING_DIRECTORY"] = str(self.directory)

    def start(self, config):
        self.config.write_text(config)
        self.command = [AGENT, "--daemon", "--config", self.config]
        with self.log.open("a") as log:
            self.process = self.spawn(*self.command, env=self.sonde.environment, stderr=log)

    def await_line(self, text):
        wait_until(lambda: text in self.log.read_text(), repr(text))

    def await_agent(self, name, besides=None):
        def agent():
            row = sessions(self.sonde).get(name, {})
            return row.get("state") == "recording" and {row["agent_pid"]} - {besides}

        return wait_until(agent, f"session {name}").pop()

    def fetch(self, name):
        path = Path(tempfile.mkdtemp(dir=self.sonde.directory), "result")
        self.sonde("session", "fetch", "--session", name, "--keep", "-o", path)
        return self.sonde.open(path)

    def await_samples(self, name):
        wait_until(lambda: self.fetch(name).folded().through("outer_a", "hot_a"), "samples")


@pytest.fixture
def daemon(sonde, spawn, public_path):
    return Daemon(sonde, spawn, public_path)


@pytest.fixture
def program(workload, public_path):
    """A busy program with a name that no other test uses."""
    return Path(shutil.copy(workload("split.c"), public_path / f"p{secrets.token_hex(4)}"))


def test_a_crash_leaves_the_others_running_and_loses_nothing(daemon, sonde, spawn, program):
    spawn(program, 100)
    daemon.start(f"[box]\nall = yes\n[one]\nname = {program.name}\nkeep-last = 30s\n")
    box, one = daemon.await_agent("box"), daemon.await_agent("one")
    daemon.await_samples("one")
    for delay in 1, 2:
        os.kill(one, signal.SIGKILL)
        daemon.await_line(f"one: died of signal 9; starting again in {delay} s")
        one = daemon.await_agent("one", besides=one)
        daemon.await_samples("one")
    listed = sessions(sonde)
    assert listed["box"]["agent_pid"] == box and listed["box"]["keep_last_s"] == 600
    for name in "one.previous", "one.previous-2":
        assert listed[name]["state"] == "interrupted"
        assert daemon.fetch(name).folded().through("outer_a", "hot_a")

    agents = [daemon.process.pid, box, one]
    assert not [c for c in psutil.net_connections("inet") if c.pid in agents]
    second = subprocess.run(daemon.command, env=sonde.environment, capture_output=True, text=True)
    assert second.returncode == 2 and "another daemon" in second.stderr
    daemon.process.terminate()
    assert daemon.process.wait(30) == 0 and not any(map(psutil.pid_exists, agents))
    assert sessions(sonde)["box"]["state"] == sessions(sonde)["one"]["state"] == "finished"


def test_brief_runs_do_not_displace_a_full_window(daemon, sonde, spawn, program):
    busy = spawn(program, 100)

    def stand(window, until_s):
        words = ["--session", "s", "--keep-last", window, "-p", busy.pid]
        agent = spawn(AGENT, "stand", daemon.directory, *words)
        daemon.await_agent("s")
        wait_until(lambda: sessions(sonde)["s"]["elapsed_s"] > until_s, "time to pass")
        agent.terminate()
        agent.wait()

    stand("500ms", 0.6)
    for _ in range(5):
        stand("1h", 0)
    windows = {name: row["keep_last_s"] for name, row in sessions(sonde).items()}
    assert windows == {"s": 3600, "s.previous": 3600, "s.previous-2": 3600, "s.previous-3": 0.5}


def test_a_program_that_starts_late_and_restarts(daemon, sonde, spawn, program):
    daemon.start(f"[one]\nname = {program.name}\nkeep-last = 8s\n")
    daemon.await_line("one: waiting")
    first = spawn(program, 100)
    agent = daemon.await_agent("one")
    daemon.await_samples("one")
    first.kill()
    spawn(program, 100)
    agent = psutil.Process(daemon.await_agent("one", besides=agent))
    daemon.await_samples("one")
    assert daemon.fetch("one.previous").summary()["finished"]

    daemon.process.kill()
    wait_until(lambda: has_ended(agent), "the orphan to finish")
    assert sessions(sonde)["one"]["state"] == "finished"


def test_a_cgroup_that_is_made_anew(daemon, spawn, program):
    cgroup = cgroup2_root() / program.name
    daemon.start(f"[group]\ncgroup = {cgroup}\nkeep-last = 8s\n")
    daemon.await_line("group: waiting")
    agent = None
    for _ in range(2):
        with contextlib.ExitStack() as stack:
            cgroup.mkdir()
            stack.callback(cgroup.rmdir)
            busy = spawn(program, 100)
            stack.callback(busy.wait)
            stack.callback(busy.kill)
            (cgroup / "cgroup.procs").write_text(str(busy.pid))
            agent = daemon.await_agent("group", besides=agent)
            daemon.await_samples("group")


def test_a_trigger_starts_it_again_and_a_stop_does_not(daemon, sonde, spawn, program):
    busy = spawn(program, 100)
    daemon.start(f"[one]\nname = {program.name}\nkeep-last = 1s\ntrigger = cpu:2%:1s\n")
    wait_until(lambda: "one.previous" in sessions(sonde), "the trigger")
    assert "trigger" in str(daemon.fetch("one.previous").rows("marks"))
    daemon.process.terminate()
    daemon.process.wait()

    daemon.start(f"[two]\nname = {program.name}\n")
    daemon.await_agent("two")
    sonde("session", "stop", "--session", "two", "-o", "stopped.sonde")
    daemon.await_line("two: stopped by request")
    assert sonde.open("stopped.sonde").summary()["finished"]
    assert busy.poll() is None and daemon.process.poll() is None


# Prints how many bytes the session answers with.
CALLER = """
import socket, sys
caller = socket.socket(socket.AF_UNIX)
caller.connect(sys.argv[1])
caller.settimeout(30)
try:
    caller.sendall(b"not a greeting")
    print(len(caller.recv(4096)))
except ConnectionError:
    print(0)
"""


def test_another_user_is_refused(daemon, sonde, user_sonde, account, spawn, program):
    spawn(program, 100, user=account)
    daemon.start(f"[one]\nname = {program.name}\n")
    agent = daemon.await_agent("one")
    user_sonde.environment["SONDE_STANDING_DIRECTORY"] = str(daemon.directory)
    socket = daemon.directory / "session-one"

    def run(user, *command):
        return subprocess.run(command, capture_output=True, text=True, **as_user(user))

    assert "PermissionError" in run(account, sys.executable, "-c", CALLER, socket).stderr
    # With the modes out of the way, the peer's credentials still decide.
    daemon.directory.chmod(0o755)
    socket.chmod(0o666)
    assert int(run(None, sys.executable, "-c", CALLER, socket).stdout) > 0
    assert int(run(account, sys.executable, "-c", CALLER, socket).stdout) == 0
    assert run(account, "ls", daemon.directory / "spool-one").returncode != 0
    assert sessions(user_sonde) == {}
    for action in "fetch", "stop":
        assert "no session" in user_sonde("session", action, "--session", "one", status=2).stderr
    assert daemon.await_agent("one") == agent


def check(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    command = [AGENT, "--daemon", "--check", "--config", path]
    return subprocess.run(command, capture_output=True, text=True)


TIDY = "[web]\nname = My#App\nkeep-last = 5m\nfrequency = 99\nmax-size = 1M\nno-waits = yes\n"
TYPED = """; notes
  [ web ]  # the shop's
Name\t=\t"My#App" ; it's ours
KEEP_LAST: 5 M

frequency=99 Hz
Max Size\u00a0= 1 MB\x20
no-waits = True"""


@pytest.mark.parametrize(
    "text", [TIDY, TYPED, "\ufeff" + TYPED.replace("\n", "\r\n"), TIDY.replace("\n", "\r")]
)
def test_the_configuration_as_people_type_it(tmp_path, text):
    meaning = "web: --name My#App, the last 300 s, 99 Hz, at most 1024 KiB, no waits\n"
    assert check(tmp_path / "conf", text).stdout == meaning


@pytest.mark.parametrize(
    "text, message",
    [
        ("all = yes", ":1: all is in no section"),
        ("[a]\r\n\r\nkeep-last = 1m\r\n[b]\r\nall = yes", ":1: [a] has nothing to record"),
        ("[a]\r\nall = yes\r\nkeep-lats = 1m", ":3: 'keep-lats' is not a setting; the nearest"),
        ("[a]\nkeep-last = 1,5m\nall = yes", ":2: --keep-last: '1,5m' is not a duration"),
        ("[a]\nkeep-last = 1 5m\nall = yes", ":2: --keep-last: '1 5m' is not a duration"),
        ("[a]\nall = yes\nname = b", ":3: [a] already has something"),
        ("[a]\nname = b\nname = c", ":3: name is already set on line 2"),
        ("[a]\nall = yes\n[a]", ":3: there is already a [a]"),
        ("[a]\ntrigger = exit\nall = yes", ":3: --trigger exit is for particular"),
        ("[a]\nname = /bin/b", ":2: name: '/bin/b' is a path"),
        ("[a]\nname = “b”", ":2: the value has curly quotes"),
        ("[a]\nname = 'b", ":2: the quote is not closed"),
        ("[a]\nname =", ":2: name has no value"),
        ("[a]\nall", ":2: 'all' is neither"),
        ("[../a]", ":1: '../a' cannot name a session"),
        ("[a.previous]", ":1: a name has"),
        ("# nothing", " names no recording"),
        (TIDY.encode("utf-16"), " is UTF-16"),
    ],
)
def test_a_bad_configuration_gives_the_line_and_the_cause(tmp_path, text, message):
    checked = check(tmp_path / "conf", text)
    assert checked.returncode == 2 and checked.stderr.count("\n") == 1
    assert f"{tmp_path}/conf{message}" in checked.stderr


def test_the_examples_are_right(tmp_path):
    shipped = (CHECKOUT / "packaging/daemon/agentd.conf").read_text()
    checked = check(tmp_path / "conf", re.sub(r"^#(?=\S)", "", shipped, flags=re.M))
    assert len(checked.stdout.splitlines()) == 3, checked.stderr
