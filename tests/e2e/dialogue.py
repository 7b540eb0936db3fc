"""Runs the client on a terminal of its own, and answers its questions."""

import contextlib
import os
import select
import subprocess
import termios
import time


class Dialogue:
    def __init__(self, terminal, process):
        self.terminal, self.process = terminal, process
        self.text, self._answered = "", 0

    def _listen(self):
        if not select.select([self.terminal], [], [], 0.02)[0]:
            return False
        self.text += os.read(self.terminal, 65536).decode(errors="replace")
        return True

    def answer(self, question, keys):
        deadline = time.monotonic() + 30
        while question not in self.text[self._answered :]:
            assert self._listen() or self.process.poll() is None, self.text
            assert time.monotonic() < deadline, self.text
        self._answered = len(self.text)
        os.write(self.terminal, keys.encode())

    def finish(self, status=0):
        deadline = time.monotonic() + 30
        while self._listen() or self.process.poll() is None:
            assert time.monotonic() < deadline, self.text
        assert self.process.returncode == status, self.text
        return self.text

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self.terminal)[3] & termios.ECHO)


@contextlib.contextmanager
def dialogue(sonde, *arguments):
    ours, theirs = os.openpty()
    command = ["setsid", "--ctty", sonde.program, "record", "-q", *arguments]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(command, cwd=sonde.directory, env=sonde.environment, **streams)
    try:
        yield Dialogue(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
