"""Runs the client, and reads what it prints.

    result = sonde.record(*sshd.arguments, "--", program, 1)
    assert result.summary()["lost_samples"] == 0
    assert result.folded().share("main", "outer_a", "hot_a") > 0.7
"""

import itertools
import json
import os
import shutil
import subprocess

from machine import BUILD, running


class Folded(dict):
    """Microseconds by stack. A stack is a tuple: the process, then frames from the outermost."""

    @classmethod
    def parse(cls, text):
        stacks = cls()
        for line in text.splitlines():
            frames, _, weight = line.rpartition(" ")
            stack = tuple(frames.split(";"))
            stacks[stack] = stacks.get(stack, 0) + int(weight)
        return stacks

    @property
    def total(self):
        return sum(self.values())

    def through(self, *frames):
        """The stacks in which each of these frames directly calls the next."""

        def matches(stack):
            return any(stack[at : at + len(frames)] == frames for at in range(len(stack)))

        return Folded({stack: weight for stack, weight in self.items() if matches(stack)})

    def share(self, *frames):
        """The part of all time, from 0 to 1, that is in through(*frames)."""
        return self.through(*frames).total / self.total


class Result:
    """`recording` is the finished `sonde record` process, if this result came from one."""

    def __init__(self, sonde, path, recording=None):
        self.sonde, self.path, self.recording = sonde, path, recording

    def report(self, view, *options):
        return self.sonde.json("report", self.path, "--view", view, *options)

    def summary(self):
        return self.report("summary")

    def rows(self, view="hotspots", *options):
        return self.report(view, *options)["rows"]

    def folded(self, *options):
        return Folded.parse(self.sonde("export", self.path, "--format", "folded", *options).stdout)


class Sonde:
    """The client, run in `directory`, which also holds its cache, its home and its TMPDIR."""

    def __init__(self, directory, program=BUILD / "bin" / "sonde", user=None):
        self.directory, self.program, self.user = directory, program, user
        self.cache = directory / "cache"
        self.environment = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(directory),
            "TMPDIR": str(directory),
            "XDG_CACHE_HOME": str(self.cache),
        }
        self._numbers = itertools.count()
        if user:
            shutil.chown(directory, user)

    def start(self, *arguments, env=None, **options):
        """A context manager for the running client. `env` adds to its environment."""
        options = {
            "cwd": self.directory,
            "env": {**self.environment, **(env or {})},
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            **options,
        }
        return running([self.program, *arguments], self.user, **options)

    def __call__(self, *arguments, status=0, deadline=60, input=None, **options):
        """Runs the client to its end, which must have that status, unless it is None."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*arguments, **options) as process:
            stdout, stderr = process.communicate(input, timeout=deadline)
        assert status in (None, process.returncode), f"status {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--format", "json").stdout)

    def record(self, *arguments, **options):
        path = self.directory / f"result{next(self._numbers)}.sonde"
        return Result(self, path, self("record", "-o", path, *arguments, **options))

    def open(self, path):
        return Result(self, path)
