"""A throwaway copy of this machine, to install packages in: an overlay in private namespaces.

It shares /tmp with the machine, and cannot see the checkout. With `boot`, systemd is its process 1,
and has only the units that are put in UNITS, a network of its own, and read-only kernel settings.
"""

import contextlib
import os
import subprocess
from pathlib import Path

import psutil
import pytest

from machine import CHECKOUT, public_directory, running, wait_until

UNITS = "/run/units"
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

ENTER = """
set -e
mount -t tmpfs none "$0" && cd "$0" && mkdir upper work root
mount -t overlay none -o lowerdir=/,upperdir=upper,workdir=work root && cd root
mount --bind /tmp tmp
mount -t proc none proc && mount --bind -o ro proc/sys proc/sys
mount --bind /sys sys && mount -o remount,bind,ro sys
for place in run dev; do mount -t tmpfs -o mode=755 none $place; done
(cd /dev && cp -a null zero full random urandom tty ptmx "$0/root/dev") && mkdir dev/shm dev/pts
mount -t devpts -o newinstance none dev/pts
[ ! -d ".$1" ] || mount -t tmpfs none ".$1"
mkdir .old && pivot_root . .old && umount -l /.old
"""

BOOT = f"""
mount -t cgroup2 none /sys/fs/cgroup
mkdir {UNITS} /run/no-generators
for target in sysinit basic shutdown default; do
    printf '[Unit]\\nDefaultDependencies=no\\n' >{UNITS}/$target.target
done
export container=test SYSTEMD_UNIT_PATH={UNITS} SYSTEMD_GENERATOR_PATH=/run/no-generators
exec setpriv --bounding-set=-sys_boot,-sys_time,-sys_module /lib/systemd/systemd --log-target=null
"""


def cgroup2_root():
    roots = [part.mountpoint for part in psutil.disk_partitions(True) if part.fstype == "cgroup2"]
    if not roots or not os.access(roots[0], os.W_OK):
        pytest.skip("there is no cgroup2 hierarchy to write in")
    return Path(roots[0])


class Scratch:
    def __init__(self, pid):
        self.root = Path(f"/proc/{pid}/root")
        self.prefix = ["nsenter", "-t", str(pid), "-m", "-p", "-C"]

    def __call__(self, *command):
        """Runs a command there, which must succeed, and returns what it printed."""
        words = [*self.prefix, *map(str, command)]
        ran = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def wrap(self, program, wrapper):
        """Writes a script that runs the program there, in the caller's working directory."""
        wrapper.write_text(
            f'#!/bin/sh\nexec {" ".join(self.prefix)} env -C "$PWD" {program} "$@"\n'
        )
        wrapper.chmod(0o755)
        return wrapper


def _remove_cgroup(top):
    def removed():
        with contextlib.suppress(OSError):
            for directory, _, _ in os.walk(top, topdown=False):
                os.rmdir(directory)
        return not top.exists()

    wait_until(removed, "the cgroup to empty")


@contextlib.contextmanager
def scratch_machine(boot=False):
    if "\toverlay\n" not in Path("/proc/filesystems").read_text():
        pytest.skip("the kernel has no overlay file system loaded")
    with contextlib.ExitStack() as stack:
        place = stack.enter_context(public_directory())
        script = ENTER + (BOOT if boot else "touch /run/ready; exec sleep infinity")
        command = ["unshare", "-mpuiC", "--kill-child", *["-n"] * boot]
        command += ["sh", "-c", script, place, CHECKOUT]
        if boot:
            cgroup = cgroup2_root() / place.name
            cgroup.mkdir()
            stack.callback(_remove_cgroup, cgroup)
            command = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup, *command]
        outer = psutil.Process(stack.enter_context(running(command, env=ENVIRONMENT)).pid)
        first = wait_until(outer.children, "the namespaces")[0]
        scratch = Scratch(first.pid)
        # Before the pivot, its root is the machine's own.
        wait_until((scratch.root / ".old").exists, "the new root")
        wait_until((scratch.root / "run" / ("systemd/private" if boot else "ready")).exists, "it")
        yield scratch
