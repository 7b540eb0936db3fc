"""This machine, as the tests and the benchmarks use it: paths, settings and processes."""

import contextlib
import fcntl
import os
import pwd
import signal
import subprocess
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / os.environ.get("BUILD", "build")
WORKLOADS = CHECKOUT / "tests" / "workloads"


@contextlib.contextmanager
def public_directory():
    """A temporary directory that every account can read, as the checkout may not be."""
    with tempfile.TemporaryDirectory(prefix="sonde-test-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@contextlib.contextmanager
def sysctl_set(name, value):
    path = Path("/proc/sys", name.replace(".", "/"))
    before = path.read_text().strip()
    if before == str(value):
        yield
        return
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(before)


@contextlib.contextmanager
def settings_lock(exclusive):
    """Held shared by whatever relies on the kernel's settings, and alone by what changes them."""
    with open("/run/sonde-test.queue", "a") as queue, open("/run/sonde-test.lock", "a") as lock:
        # Without the queue, overlapping shared holders could keep an exclusive one out for ever.
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(lock, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield


def as_user(name):
    """The arguments that make subprocess run a command as that account; None is this one."""
    if name is None:
        return {}
    return {"user": name, "group": pwd.getpwnam(name).pw_gid, "extra_groups": []}


@contextlib.contextmanager
def running(command, user=None, **options):
    """Yields a Popen in a process group of its own, and kills that group afterwards."""
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **as_user(user), **options}
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, what, deadline=30):
    """Returns the first true value of condition()."""
    end = time.monotonic() + deadline
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"waited {deadline} s for {what}")
        time.sleep(0.01)
    return value
