"""A workstation, a link and a target, each of which a test can break. The disks are small ones."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from driver import Sonde
from live import has_ended
from machine import public_directory
from sshd import Sshd
from wan import Wan


@contextlib.contextmanager
def small_disk(size="32m"):
    with public_directory() as path:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", path]).returncode:
            pytest.skip("this machine does not allow mounting a tmpfs")
        try:
            yield path
        finally:
            subprocess.run(["umount", "--lazy", path])


def fill(disk):
    """Returns the file that takes all the room."""
    subprocess.run(["cp", "/dev/zero", disk / "filler"], stderr=subprocess.DEVNULL)
    return disk / "filler"


def send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def known(processes, fact):
    """(process, fact(process)) for those that are still there."""
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            if not has_ended(process):
                yield process, fact(process)


class Stage:
    def __init__(self, cleanup, user):
        self.near, self.far = (cleanup.enter_context(small_disk()) for _ in range(2))
        self.sonde = Sonde(self.near)
        self.server = cleanup.enter_context(Sshd(user, environment={"TMPDIR": self.far}))
        self.wan = cleanup.enter_context(Wan(self.server))
        cleanup.callback(lambda: send(self.processes() + self.logins(), signal.SIGKILL))

    def processes(self):
        """All that the client or a login has started, wherever it now hangs in the tree."""
        homes = known(psutil.process_iter(), lambda each: each.environ().get("TMPDIR"))
        return [each for each, home in homes if home in (str(self.near), str(self.far))]

    def agents(self):
        programs = known(self.processes(), lambda each: os.readlink(f"/proc/{each.pid}/exe"))
        return [each for each, program in programs if program.startswith(str(self.far))]

    def sessions(self):
        """Those of the agent's processes that listen for a client."""
        listens = known(self.agents(), lambda each: [c.laddr for c in each.connections("unix")])
        found = [each for each, names in listens if any("/session-" in name for name in names)]
        return [each for each, parent in known(found, psutil.Process.parent) if parent not in found]

    def logins(self):
        family = psutil.Process(self.server.process.pid).children(recursive=True)
        return [each for each, name in known(family, psutil.Process.name) if name == "sshd"]

    def stall_s(self):
        """How long they have all had to wait for a CPU."""

        def waited(process):
            return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[1]) / 1e9

        everyone = self.processes() + self.logins()
        return sum(seconds for _, seconds in known(everyone, waited))

    def litter(self):
        """The files that only a running client or agent should have."""
        patterns = [f".sonde-*/{kind}-*" for kind in ("session", "spool", "part")]
        far = [path for pattern in patterns for path in self.far.glob(pattern)]
        return [os.fspath(path) for path in [*far, *self.near.glob("**/.draft-*")]]
