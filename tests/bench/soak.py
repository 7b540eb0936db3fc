"""Ten minutes at 10 kHz over SSH, with processes coming and going. It is not in the default run.

A shell starts about thirty short processes a second, a third of them from ever new copies of a
program, so that the agent keeps meeting new threads, address spaces and files, and the client keeps
fetching. The link is cut once a minute. The figures are the resident size and the open descriptors
of the client and of the agent's session: the largest in the third tenth of the run, by when their
bounded caches have filled, and in the last. They are flat if they grow by less than a tenth.

With --repeats 1 it is a trial of half a minute.
"""

import time

import psutil

import driver
import machine
from live import recording, sessions
from sshd import Sshd
from tables import megabytes, print_table, verdict
from wan import Wan

CHURN = """while cp /bin/dash p; do
    echo $((n += 1)) >>p
    ./p -c 'while [ $((i += 1)) -lt 3000 ]; do :; done; ls >/dev/null & sleep 0.1'
    rm p
done"""
READINGS = 200
FIGURES = [
    ("client, resident", megabytes),
    ("client, descriptors", str),
    ("agent, resident", megabytes),
    ("agent, descriptors", str),
]


def watch(ends, wan, seconds):
    readings = []
    for turn in range(READINGS):
        time.sleep(seconds / READINGS)
        readings.append([n for end in ends for n in (end.memory_info().rss, end.num_fds())])
        if turn % (READINGS // 10) == 5:
            wan.cut()
    return readings


def growth_row(name, show, column):
    tenth = READINGS // 10
    peaks = [max(column[at : at + tenth]) for at in range(0, READINGS, tenth)]
    return [name, *(show(peaks[at]) for at in (0, 2, 5, 9)), verdict(peaks[9] <= peaks[2] * 1.1)]


def run(options):
    seconds = 30 if options.repeats == 1 else 600
    with machine.public_directory() as directory, Sshd() as server, Wan(server) as wan:
        sonde = driver.Sonde(directory)
        with machine.running(["sh", "-c", CHURN], cwd=directory) as load:
            words = [*server.arguments, "-q", "-p", load.pid, "-F", 10000, "--no-finalize"]
            with recording(sonde, *words) as live:
                [session] = sessions(sonde, *server.arguments).values()
                ends = psutil.Process(live.process.pid), psutil.Process(session["agent_pid"])
                readings = watch(ends, wan, seconds)
                live.process.terminate()
                summary = live.finish().summary()
    print_table(
        f"{seconds} s at 10 kHz: {summary['samples']:,} samples, {summary['lost_samples']:,} lost",
        ["", "1st tenth", "3rd", "6th", "last", "flat"],
        [growth_row(*figure, column) for figure, column in zip(FIGURES, zip(*readings))],
    )
