"""Sonde and its peers, each able to record a command and say what that cost.

All run as root at one rate, on the event that each picks by default.

CPU        One meter is around the collector and another around the program, inside it. The
           collector's CPU time is the difference, start-up included. Sonde's outer meter is sshd's
           forced command, so it covers the bootstrap shell, the relay and the session, but neither
           sshd nor the client.
Memory     The summed peak resident sizes of those processes, rings whole, read four times a second.
           For Sonde, its own figure if that is higher.
Bytes      A peer's file. For Sonde, the summary's stream_bytes, and beside it all the TCP payload
           of the SSH connection, both ways, counted by a proxy.
Report     `sonde finalize` and `sonde report` after `record --no-finalize`, against
           `perf report --stdio --no-inline`.
Stacks     Sonde's summary; for the peers, see roots.py.
Lost       What each collector admits to.
"""

import contextlib
import dataclasses
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import driver
import machine
import roots
from meters import CountingProxy, Meter, timed, watch_memory
from sshd import Sshd

RATE = "999"


@dataclasses.dataclass
class Run:
    """What one recording cost, in seconds and bytes. None is not measured."""

    program_wall: float
    cpu: float = None
    memory: int = None
    size: int = None
    tcp_bytes: int = None
    report_wall: float = None
    whole: float = None
    lost: int = None


class Collector(contextlib.ExitStack):
    """No collector at all, and the base of the others. Closing it removes its files."""

    name = "alone"

    def __init__(self):
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="sonde-bench")))
        self.outer, self.inner = Meter(self.directory), Meter(self.directory)
        self.output, self.log = self.directory / "output", self.directory / "log"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.directory)}

    def recorder(self):
        """The words that go before `--` and the command."""
        return [*self.outer.prefix, "env"]

    def examine(self, run):
        """Adds to the run what only reading the last recording tells."""

    def record(self, command):
        return self.measure([*self.recorder(), "--", *self.inner.prefix, *command])

    def measure(self, words):
        options = {"env": self.environment, "cwd": self.directory, "stdout": subprocess.DEVNULL}
        with self.log.open("w") as log, machine.running(words, stderr=log, **options) as process:
            memory = watch_memory(process, self.outer, self.inner)
        if process.returncode:
            raise RuntimeError(f"{shlex.join(process.args)} failed:\n{self.log.read_text()}")
        program_wall, program_cpu = self.inner.take()
        return Run(program_wall, cpu=self.outer.take()[1] - program_cpu, memory=memory)


class Perf(Collector):
    name = "perf"

    def recorder(self):
        self.output.unlink(missing_ok=True)
        options = ["--call-graph", "dwarf", "-z", "-F", RATE, "-o", self.output]
        return [*self.outer.prefix, "perf", "record", *options]

    def record_system(self, seconds):
        return self.measure([*self.recorder(), "-a", "--", *self.inner.prefix, "sleep", seconds])

    def examine(self, run):
        options = {"env": self.environment, "stderr": subprocess.DEVNULL, "text": True}

        def read(*words):
            return subprocess.check_output(["perf", *words, "-i", self.output], **options)

        report = ["perf", "report", "--stdio", "--no-inline", "-i", self.output]
        run.size = self.output.stat().st_size
        run.report_wall = timed(report, **options)
        script = read("script", "--no-inline", "--max-stack=4096", "-F", "ip,dso")
        run.whole = roots.whole_share(roots.perf_outermost(script))
        events = read("script", "--show-lost-events", "-G", "-F", "tid")
        run.lost = sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", events)))


class Samply(Collector):
    name = "samply"
    program = machine.BUILD / "conda" / "samply" / "bin" / "samply"

    def __init__(self):
        super().__init__()
        self.output = self.directory / "profile.json.gz"  # the name makes it compress

    def recorder(self):
        options = ["--save-only", "--rate", RATE, "-o", self.output]
        return [*self.outer.prefix, self.program, "record", *options]

    def record(self, command):
        with machine.settings_lock(exclusive=True):
            with machine.sysctl_set("kernel.perf_event_paranoid", 1):
                return super().record(command)

    def examine(self, run):
        run.size = self.output.stat().st_size
        run.whole = roots.whole_share(roots.samply_outermost(self.output))
        run.lost = sum(map(int, re.findall(r"Lost (\d+) events", self.log.read_text())))


class Sonde(Collector):
    """Its caches, on both ends, are empty for the first recording and warm after it."""

    name = "Sonde"

    def __init__(self, *options):
        super().__init__()
        self.options = options
        self.client = driver.Sonde(self.directory)
        self.environment = self.client.environment
        metered = f'exec {shlex.join(self.outer.prefix)} sh -c "$SSH_ORIGINAL_COMMAND"'
        self.server = self.enter_context(Sshd(options={"ForceCommand": metered}))
        self.proxy = self.enter_context(contextlib.closing(CountingProxy(self.server.port)))
        self.server.configure_client(Port=self.proxy.port)
        self.server.known_hosts.write_text(
            f"[127.0.0.1]:{self.proxy.port} {self.server.host_key}\n"
        )

    def recorder(self):
        shutil.rmtree(self.output, ignore_errors=True)
        options = ["--no-finalize", "-F", RATE, "-o", self.output, *self.options]
        return [self.client.program, "record", *self.server.arguments, *options]

    def measure(self, words):
        return dataclasses.replace(super().measure(words), tcp_bytes=self.proxy.take())

    def record_system(self, seconds):
        return self.measure([*self.recorder(), "-a", "-d", seconds])

    def examine(self, run):
        run.report_wall = sum(
            timed([self.client.program, step, self.output], env=self.environment)
            for step in ("finalize", "report")
        )
        summary = self.client.open(self.output).summary()
        run.size, run.lost = summary["stream_bytes"], summary["lost_samples"]
        run.whole = summary["complete_stacks"]
        run.memory = max(run.memory, summary["agent_peak_rss_bytes"])
