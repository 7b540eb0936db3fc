"""Many hosts from one client.

The hosts are aliases of one loopback sshd with its default MaxStartups, and the cache is cold. On
each, Sonde launches a program that uses 50 ms of CPU and then waits until all have started, so the
recordings overlap. Memory is the peak of the client and all its children together: their resident
sizes, read every 50 ms, and no less than the client's own peak by the kernel. Beside it, the same
number of `ssh` logins that only wait, which is where a script around any other profiler starts.
SONDE_BENCH_HOSTS changes the number.
"""

import contextlib
import os
import subprocess
import time

import psutil

from driver import Sonde
from machine import WORKLOADS, public_directory, running, wait_until
from sshd import Sshd
from tables import megabytes, print_table, verdict

HOSTS = int(os.environ.get("SONDE_BENCH_HOSTS", 100))
LIMIT = 300e6
LIMIT_S = 80


def resident(processes):
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def watch(client, arrived, gate):
    """Returns the peak memory, and how long all took to start."""
    start, peak, started_s = time.monotonic(), 0, None
    root = psutil.Process(client.pid)
    while not (ended := os.wait4(client.pid, os.WNOHANG))[0]:
        peak = max(peak, resident([root, *root.children(recursive=True)]))
        if started_s is None and len(os.listdir(arrived)) == HOSTS:
            started_s = time.monotonic() - start
        if started_s and time.monotonic() - start > started_s + 3:
            gate.close()
        if time.monotonic() - start > LIMIT_S:
            raise TimeoutError(f"only {len(os.listdir(arrived))} hosts were recorded in time")
        time.sleep(0.05)
    if ended[1]:
        raise RuntimeError("the recording failed")
    return max(peak, ended[2].ru_maxrss * 1024), started_s


def record(directory, config):
    program, arrived = directory / "split", directory / "arrived"
    subprocess.run(["gcc", "-O2", "-g", WORKLOADS / "split.c", "-o", program], check=True)
    arrived.mkdir()
    os.mkfifo(directory / "gate")
    (directory / "hosts").write_text("".join(f"host{i}\n" for i in range(HOSTS)))
    script = f"{program} 0.05; exec <{directory}/gate; : >{arrived}/$$; exec cat"
    sonde = Sonde(directory)
    options = ["-q", "-o", "all", "--hosts", "hosts", "--ssh-config", config]
    with open(directory / "gate", "r+b", buffering=0) as gate:
        with sonde.start("record", *options, "--", "sh", "-c", script, stderr=None) as client:
            peak, started_s = watch(client, arrived, gate)
    return peak, started_s, sonde.open("all").summary()


def log_in(directory, config):
    with contextlib.ExitStack() as stack:
        logins = []
        for i in range(HOSTS):
            command = ["ssh", "-F", config, f"host{i}", f": >{directory}/login{i}; exec cat"]
            logins.append(stack.enter_context(running(command, stdin=subprocess.PIPE)))
            wait_until((directory / f"login{max(i - 3, 0)}").exists, "a login")
        wait_until((directory / f"login{HOSTS - 1}").exists, "the last login")
        return resident(psutil.Process(login.pid) for login in logins)


def run(options):
    with public_directory() as directory, Sshd() as server:
        config = directory / "config"
        config.write_text(f"Host *\n{server.client_settings()}")
        peak, started_s, summary = record(directory, config)
        peer = log_in(directory, config)
    whole = sum(host["finished"] and host["samples"] > 0 for host in summary["hosts"])
    lost = summary["lost_samples"]
    print_table(
        f"{HOSTS} loopback hosts from one client",
        ["", "measured", "goal", ""],
        [
            ["memory", megabytes(peak), megabytes(LIMIT), verdict(peak <= LIMIT)],
            ["hosts recorded whole", str(whole), str(HOSTS), verdict(whole == HOSTS)],
            ["samples lost", f"{lost} of {summary['samples'] + lost:,}", "0", verdict(not lost)],
            ["until all were recording", f"{started_s:.1f} s", "", ""],
            ["memory of as many idle `ssh` clients", megabytes(peer), "", ""],
        ],
    )
