"""Recordings that a test steers while they run."""

import contextlib
import json
import subprocess

import psutil

from machine import wait_until

TALKING = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


class Recording:
    def __init__(self, process, result):
        self.process, self.result = process, result

    @property
    def stored(self):
        """The size of its journal."""
        journal = self.result.path / "streams" / "0"
        return journal.stat().st_size if journal.exists() else 0

    def await_batches(self, count=1):
        for _ in range(count):
            before = self.stored
            wait_until(lambda: self.stored > before, "a batch")

    def agents(self, under=None):
        """The relay and the session, which run under the client or else under that process."""
        family = psutil.Process((under or self.process).pid).children(recursive=True)
        relay = next(process for process in family if "serve" in process.cmdline()[1:2])
        return relay, relay.children()[0]

    def finish(self, status=0):
        self.stdout, self.stderr = self.process.communicate(timeout=60)
        assert self.process.returncode == status, self.stderr
        return self.result


@contextlib.contextmanager
def recording(sonde, *arguments, name="live.sonde", **options):
    """Yields once the sampling has begun."""
    path = sonde.directory / name
    with sonde.start("record", "-o", path, *arguments, **options) as process:
        live = Recording(process, sonde.open(path))
        wait_until(lambda: live.stored or process.poll() is not None, "the recording to begin")
        assert live.stored, process.stderr.read()
        yield live


def tell(program, line=""):
    program.stdin.write(f"{line}\n")
    program.stdin.flush()


def ask(program, line):
    tell(program, line)
    return program.stdout.readline()


def seconds(folded, *frames):
    return folded.through(*frames).total / 1e6


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def sessions(sonde, *target, **options):
    """The rows of `session list`, by name."""
    listed = sonde("session", "list", *target, "--format", "json", **options).stdout
    return {row["session"]: row for row in json.loads(listed)["rows"]}


def spools(directory):
    return list(directory.glob(".sonde-*/spool-*"))
