"""How soon a recording begins.

First sample  From starting the client to the time of the first sample of a busy process, over
              loopback SSH with warm caches, against all of `ssh host true` to the same server.
Attach        From starting the command until it says that all 3,000 idle threads of a process are
              being sampled: Sonde stores its header, and perf runs the command that it was given.
              Both run on this machine. Each is then ended at once, for "start to exit".

Each figure is the median of five times --repeats runs, in turn, after one that is not measured.
"""

import bisect
import contextlib
import shutil
import signal
import statistics
import subprocess
import time

import machine
from collectors import RATE
from driver import Sonde
from live import TALKING
from meters import timed
from sshd import Sshd
from tables import milliseconds, print_table, verdict

THREADS = 3000
RECORDING_MS = 100
POLL_S = 0.001


def medians(measures, options):
    """Each measure returns a list of figures. The result has their medians, in that shape."""
    rounds = [[measure() for measure in measures] for _ in range(1 + 5 * options.repeats)]
    return [list(map(statistics.median, zip(*runs))) for runs in zip(*rounds[1:])]


def first_sample(sonde, server, pid):
    start = time.time()
    result = sonde.record(*server.arguments, "-p", pid, "-d", f"{RECORDING_MS}ms", "-q")

    def samples_before(ms):
        return result.report("summary", f"--time=-{ms + 1}ms")["samples"]

    first_ms = 1 + bisect.bisect(range(RECORDING_MS), 0, key=samples_before)
    return [result.summary()["start_unix_s"] + first_ms / 1000 - start]


def sonde_attach(sonde, pid):
    output = sonde.directory / "attach"
    journal = output / "streams" / "0"
    shutil.rmtree(output, ignore_errors=True)
    options = ["-p", pid, "-F", RATE, "--no-finalize", "-q", "-o", output]
    start = time.time()
    with sonde.start("record", *options) as process:
        while process.poll() is None and not (journal.exists() and journal.stat().st_size):
            time.sleep(POLL_S)
        attached = time.time()
        process.send_signal(signal.SIGINT)
        if process.wait():
            raise RuntimeError(process.stderr.read())
    return [attached - start, time.time() - start]


def perf_attach(sonde, pid):
    options = ["--call-graph", "dwarf", "-z", "-F", RATE, "-o", sonde.directory / "perf.data"]
    command = ["perf", "record", *options, "-p", str(pid), "--", "date", "+%s.%N"]
    start = time.time()
    attached = subprocess.check_output(command, env=sonde.environment, stderr=subprocess.DEVNULL)
    return [float(attached) - start, time.time() - start]


def row(title, ours, theirs, peer, limit):
    ratio = ours / theirs
    cells = [milliseconds(ours), f"{milliseconds(theirs)} ({peer})", f"{ratio:.2f}×"]
    return [title, *cells, f"≤ {limit}×", verdict(ratio <= limit)]


def run(options):
    with machine.public_directory() as directory, contextlib.ExitStack() as stack:
        sonde = Sonde(directory)
        with Sshd() as server, machine.running(["sh", "-c", "while :; do :; done"]) as busy:
            measures = [
                lambda: first_sample(sonde, server, busy.pid),
                lambda: [timed([*server.ssh, "true"], stdin=subprocess.DEVNULL)],
            ]
            (first,), (bare,) = medians(measures, options)

        source, program = machine.WORKLOADS / "collect" / "crowd.c", directory / "crowd"
        subprocess.run(["gcc", "-O2", "-pthread", source, "-o", program], check=True)
        crowd = stack.enter_context(machine.running([program, THREADS], **TALKING))
        crowd.stdout.readline()
        measures = [lambda: sonde_attach(sonde, crowd.pid), lambda: perf_attach(sonde, crowd.pid)]
        ours, perf = medians(measures, options)
    print_table(
        "Starting",
        ["", "Sonde", "peer", "ratio", "target", "verdict"],
        [
            row("command to first sample, over SSH", first, bare, "`ssh host true`", 2),
            row(f"attaching to {THREADS:,} threads", ours[0], perf[0], "perf", 0.5),
            row("the same, start to exit", ours[1], perf[1], "perf", 0.5),
        ],
    )
