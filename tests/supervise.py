#!/usr/bin/python3
"""Usage: tests/supervise.py ARGUMENTS...

Runs `python3 ARGUMENTS...` as root, through sudo if need be, with tests/e2e on its path. It writes
nothing into the checkout, and whatever it leaves running is ended, daemons included.
"""

import contextlib
import ctypes
import os
import signal
import sys
from pathlib import Path

import psutil

PR_SET_CHILD_SUBREAPER = 36


def end_descendants():
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=5)


def main():
    if os.geteuid() != 0:
        kept = [f"{name}={os.environ[name]}" for name in ("PATH", "BUILD") if name in os.environ]
        os.execvp("sudo", ["sudo", "env", *kept, sys.executable, *sys.argv])

    os.umask(0o022)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parent / "e2e")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ)

    # The terminal sends Ctrl-C to the child too. Other endings become one, so that it cleans up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, lambda *_: os.kill(child, signal.SIGINT))
    pid = None
    while pid != child:
        pid, status = os.wait()
    end_descendants()
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main())
