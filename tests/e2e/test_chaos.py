"""At a random moment something is killed, stopped, cut or filled. `make chaos` tries 200 moments.

A moment's number is its seed, and chooses the fault, its time, the kind of recording, the user and
the engine. Whatever they are, the attached process runs on, nothing hangs or is left behind, and
the result opens. It is whole, or else says that it was cut short and lacks at most the last second.
"""

import contextlib
import random
import signal
import time
from pathlib import Path

import psutil
import pytest

from machine import wait_until
from stage import Stage, fill, known, send

DURATION_S = 3
BEATS = DURATION_S * 20
# The quick ones come first, for the few moments of every run. "Freeze" is a stop that lasts until
# the other end has given up, and "outage" a link that stays down for as long.
FAULTS = [
    *("kill client", "kill session", "kill sshd", "cut link", "fill near", "fill far"),
    *("stop session", "outage link", "kill agent", "stop client", "stop agent", "stop sshd"),
    *("freeze client", "freeze session", "freeze sshd", "silence link"),
]
SURVIVABLE = {"kill sshd", "cut link", "freeze sshd", "silence link"}
SURVIVABLE |= {fault for fault in FAULTS if fault.startswith("stop")}


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("--moments")))


class Moment:
    def __init__(self, seed, cleanup, account, program, spawn):
        self.dice = dice = random.Random(seed)
        self.fault = FAULTS[seed % len(FAULTS)]
        self.kind = dice.choice(["attach", "attach", "launch", "launch", "detach", "flight"])
        user = dice.choice([None, account])
        self.stage = stage = Stage(cleanup, user)
        self.target = [*stage.server.arguments, "--connect-timeout", 15]
        self.path = stage.near / "moment.sonde"
        self.journal = self.path / "streams" / "0"
        self.options = ["--engine", dice.choice(["auto", "auto", "auto", "ptrace"]), "-q"]
        self.program = None
        if self.kind == "launch":
            self.options += ["--", program, BEATS]
        else:
            self.beats = stage.server.directory / "beats"
            with self.beats.open("w") as beats:
                self.program = psutil.Process(spawn(program, 9999, user=user, stdout=beats).pid)
            self.options += ["-d", DURATION_S, "-p", self.program.pid]
        print(self.fault, self.kind, user, *self.options)

    def has_begun(self):
        return self.journal.exists() and self.journal.stat().st_size > 0

    def assert_runs_on(self):
        if self.program:
            size = self.beats.stat().st_size
            wait_until(lambda: self.beats.stat().st_size > size, "the program to run on", 10)

    def victims(self, name):
        if name == "client":
            return [psutil.Process(self.client.pid)] if self.client.poll() is None else []
        if name == "agent":  # a relay, a helper or the session
            agents = self.stage.agents()
            return self.dice.sample(agents, min(len(agents), 1))
        return self.stage.sessions() if name == "session" else self.stage.logins()

    def await_client(self):
        """Its longest deadline is for sending the agent, where silence may be a slow link."""
        deadline = 70 if self.begun else 220
        wait_until(lambda: self.client.poll() is not None, "the client to end", deadline)

    def await_session(self):
        wait_until(lambda: time.sleep(0.3) or not self.stage.sessions(), "the session to end", 60)

    def strike(self, healing):
        """Returns when the fault has lasted long enough. `healing` then takes it away."""
        verb, noun = self.fault.split()
        stage, wan = self.stage, self.stage.wan
        victims = self.victims(noun) if verb in ("kill", "stop", "freeze") else []
        self.begun, self.stall_s, self.struck_at = self.has_begun(), stage.stall_s(), time.time()
        send(victims, signal.SIGKILL if verb == "kill" else signal.SIGSTOP)
        healing.callback(send, victims, signal.SIGCONT)
        healing.callback(setattr, wan, "refusing", False)
        if verb == "fill":
            healing.callback(fill(stage.near if noun == "near" else stage.far).unlink)
        if verb == "silence":
            wan.black_hole()
            healing.callback(wan.cut)
        if verb in ("cut", "outage") or self.fault == "fill far":  # only then is there a spool
            wan.refusing = True
            wan.cut()
        if verb in ("cut", "stop") or self.fault == "fill far":
            time.sleep(self.dice.uniform(0, 2))
            wan.refusing = False
        if noun != "agent":  # the ptrace engine's tracer may have been stopped in mid-sample
            self.assert_runs_on()
        if verb != "stop" and self.fault != "freeze client":
            self.await_client()
        if self.fault in ("freeze client", "outage link") and self.begun:
            self.await_session()

    def run(self, *command, span_s):
        """A quarter of the faults come while the client is still connecting."""
        with self.stage.sonde.start(*command) as self.client:
            if self.dice.random() < 0.25:
                time.sleep(self.dice.uniform(0, 0.4))
            else:
                wait_until(lambda: self.has_begun() or self.client.poll() is not None, "the start")
                time.sleep(self.dice.uniform(0, span_s))
            with contextlib.ExitStack() as healing:
                self.strike(healing)
            self.await_client()
            self.stdout, stderr = self.client.communicate()
        print("status", self.client.returncode, stderr)
        assert self.client.returncode in (0, 2, 7, 125, 129, -signal.SIGKILL)
        assert self.client.returncode not in (2, 125) or len(stderr.splitlines()) == 1
        self.await_session()

    def fetch(self):
        return "session", "fetch", *self.target, "--session", "s", "-o", self.path, "-q"

    def record_attached(self):
        patient = self.fault in SURVIVABLE | {"fill far", "kill agent"}
        words = [*self.target, "--session", "s", "--linger", 30 if patient else 1, *self.options]
        self.run("record", "-o", self.path, *words, span_s=DURATION_S + 0.2)
        if self.fault in ("kill session", "kill agent") and list(self.stage.far.glob("*/spool-*")):
            self.stage.sonde(*self.fetch())
        if self.kind == "launch":
            whole = "".join(f"{beat}\n" for beat in range(BEATS))
            assert whole.startswith(self.stdout)
            assert self.client.returncode != 7 or self.stdout == whole
        return self.begun and self.fault in SURVIVABLE

    def record_detached(self):
        """The fault meets a fetch, which is repeated afterwards."""
        window = ["--keep-last", "8s"] if self.kind == "flight" else []
        self.stage.sonde("record", *self.target, "--detach", "--session=s", *window, *self.options)
        time.sleep(self.dice.uniform(1.2, DURATION_S))
        self.run(*self.fetch(), span_s=0.1)
        self.stage.sonde(*self.fetch())
        return self.fault not in ("kill session", "kill agent", "fill far")

    def check_result(self, must_be_whole):
        """Returns the outcome."""
        if not self.has_begun():
            assert not self.begun and self.client.returncode not in (0, 7)
            assert not self.path.exists() or self.fault == "kill client"
            return "not begun", 0
        summary = self.stage.sonde.open(self.path).summary()
        print(summary)
        assert summary["cpu_s"] + summary["wait_s"] < summary["duration_s"] * 1.05 + 0.1
        if summary["finished"] and self.fault != "fill far":
            assert summary["duration_s"] > DURATION_S - 0.1 and not summary["paused_s"]
        if summary["finished"]:
            return "whole", 0
        assert not must_be_whole
        assert self.kind in ("detach", "flight") or self.client.returncode not in (0, 7)
        assert "cut short" in self.stage.sonde("report", self.path, "--view", "summary").stdout
        lacks_s = min(self.struck_at - summary["start_unix_s"], DURATION_S) - summary["duration_s"]
        assert lacks_s < 1 + self.stall_s
        return "cut short", max(lacks_s, 0)


@pytest.mark.timeout(400)
def test_a_moment(seed, cleanup, account, workload, spawn, record_property):
    moment = Moment(seed, cleanup, account, workload("collect/pulse.c", "-static"), spawn)
    detached = moment.kind in ("detach", "flight")
    outcome, lacks_s = moment.check_result(
        moment.record_detached() if detached else moment.record_attached()
    )
    record_property("outcome", f"{moment.fault}, {moment.kind}: {outcome}, lacks {lacks_s:.2f} s")

    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not moment.stage.processes() or time.sleep(0.3), "all to end")
    assert not list(known(moment.stage.processes(), psutil.Process.cmdline))
    assert not moment.stage.litter()
    moment.assert_runs_on()
    if moment.program:
        assert "TracerPid:\t0\n" in Path(f"/proc/{moment.program.pid}/status").read_text()
