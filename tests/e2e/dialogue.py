"""Runs the client on a terminal of its own, and answers its questions."""

import contextlib
import io

import pexpect


class Dialogue:
    def __init__(self, child):
        self.child = child
        child.logfile_read = io.StringIO()

    @property
    def text(self):
        return self.child.logfile_read.getvalue()

    def answer(self, question, keys):
        self.child.expect_exact(question)
        self.child.send(keys)

    def finish(self, status=0):
        """A negative status is a signal."""
        self.child.expect(pexpect.EOF)
        self.child.wait()
        assert (self.child.exitstatus or -(self.child.signalstatus or 0)) == status, self.text
        return self.text


@contextlib.contextmanager
def dialogue(sonde, *arguments):
    words = ["record", "-q", *map(str, arguments)]
    options = {"cwd": sonde.directory, "env": sonde.environment, "encoding": "utf-8"}
    with pexpect.spawn(str(sonde.program), words, **options) as child:
        yield Dialogue(child)
