"""The flight recorder's cost and memory, and a recording over a slow link.

Cost     Two CPUs are kept busy, by sqlite3 on each or by PostgreSQL under pgbench. Sonde attaches
         with `--detach --keep-last 10m`, at its default of 49 Hz. Its peer is perf's own flight
         recorder, `perf record --overwrite --call-graph dwarf -F 49`, which unwinds nothing and
         keeps only what its rings hold. The figure is the collector's CPU time over a steady
         stretch, from the scheduler's accounts, as a share of one CPU.
Memory   A window of half a second turns over 100 times, while a shell starts short processes from
         ever new copies of a program. It runs beside the cost's part. The figures are the agent's
         resident size, open descriptors and spool: the largest in the fifth tenth, by when its
         bounded caches have filled, and in the last.
Link     PostgreSQL under pgbench at 999 Hz, over SSH through a proxy of 256 kbit/s each way with a
         300 ms round trip, with warm caches. It keeps up if no sample is lost and the client has
         the last batch within two seconds. perf's figure is the rate at which its smallest format
         with whole stacks, `--call-graph dwarf -z`, grows.

With --repeats 1 it is a quick trial, in which the memory has no time to settle.
"""

import contextlib
import shlex
import subprocess
import threading
import time
from pathlib import Path

import psutil

import driver
import machine
from programs import PROGRAMS
from sshd import Sshd
from tables import kilobytes, megabytes, print_table, verdict
from wan import Wan

COST_TARGET = 0.002
LINK_BITS_PER_S, ROUND_TRIP_S, LONGEST_LAG_S = 256_000, 0.3, 2
SETTLING_S = 4
WINDOW_S = 0.5


def cpu_s(process):
    tasks = f"/proc/{process.pid}/task"
    schedstats = (Path(tasks, str(each.id), "schedstat") for each in process.threads())
    return sum(int(path.read_text().split()[0]) for path in schedstats) / 1e9


def cpu_shares(processes, seconds):
    before, start = [cpu_s(each) for each in processes], time.monotonic()
    time.sleep(seconds)
    elapsed = time.monotonic() - start
    return [(cpu_s(each) - used) / elapsed for each, used in zip(processes, before)]


@contextlib.contextmanager
def detached(sonde, *arguments):
    name = sonde("record", "--detach", *arguments).stdout.strip()
    try:
        yield psutil.Process(int(name))
    finally:
        sonde("session", "stop", "--session", name)


def sqlite_load(directory):
    query = shlex.join(map(str, PROGRAMS["sqlite"].prepare(directory)))
    loop = f"while {query} >/dev/null; do :; done"
    return ["sh", "-c", f"{loop} & {loop}"]


def postgres_load(directory):
    return [*PROGRAMS["postgres"].prepare(directory)[:-1], "--time=1000"]


def family(load):
    return [psutil.Process(load.pid), *psutil.Process(load.pid).children(recursive=True)]


def pids(load):
    """Without the short-lived ones, since perf spins once a process that it was given exits."""
    return ",".join(str(each.pid) for each in family(load) if each.name() != "sqlite3")


@contextlib.contextmanager
def loaded(command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with machine.running(command, **quiet) as load:
        time.sleep(1)
        try:
            yield load
        finally:
            members = family(load)
            for each in members:  # PostgreSQL's have process groups of their own
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.terminate()
            psutil.wait_procs(members, timeout=5)


def cost_row(title, sonde, command, seconds):
    perf = ["perf", "record", "-q", "--overwrite", "--call-graph", "dwarf", "-F", 49, "-B", "-N"]
    with loaded(command) as load, detached(sonde, "--keep-last", "10m", "-p", load.pid) as agent:
        time.sleep(SETTLING_S / 2)
        with machine.running(
            [*perf, "-o", sonde.directory / "perf.data", "-p", pids(load)]
        ) as peer:
            time.sleep(SETTLING_S / 2)
            ours, theirs = cpu_shares([agent, psutil.Process(peer.pid)], seconds)
    return [
        title,
        f"{ours:.3%}",
        f"{theirs:.3%}",
        f"{COST_TARGET:.1%}",
        verdict(ours <= COST_TARGET),
    ]


def watch_growth(sonde, turns, readings):
    churn = "while cp /bin/dash p; do echo $((n += 1)) >>p; ./p -c 'ls & sleep 0.05'; rm p; done"
    with machine.running(
        ["sh", "-c", churn], cwd=sonde.directory, stdout=subprocess.DEVNULL
    ) as load:
        with detached(sonde, "--keep-last", WINDOW_S, "-F", 999, "-p", load.pid) as agent:
            [spool] = sonde.directory.glob(f".sonde-*/spool-{agent.pid}")
            for _ in range(turns):
                time.sleep(WINDOW_S)
                used = subprocess.run(["du", "-sb", spool], capture_output=True).stdout.split()[0]
                readings.append((agent.memory_info().rss, agent.num_fds(), int(used)))


def growth_rows(readings):
    tenth = len(readings) // 10
    early, late = (
        map(max, zip(*part)) for part in (readings[4 * tenth :][:tenth], readings[-tenth:])
    )
    kinds = [("resident", megabytes), ("descriptors", str), ("spool", megabytes)]
    return [
        [name, show(first), show(last), verdict(last <= first * 1.1)]
        for (name, show), first, last in zip(kinds, early, late)
    ]


def last_batch_time(client, journal):
    """When the journal last grew but for its footer, which takes a round trip more."""
    times, size = [], 0
    for running in iter(lambda: client.poll() is None, None):
        if journal.exists() and journal.stat().st_size > size:
            size = journal.stat().st_size
            times.append(time.time())
        if not running:
            return times[-2]
        time.sleep(0.02)


def link_rows(sonde, command, seconds):
    with Sshd() as server, loaded(command) as load:
        sonde.record(*server.arguments, "-p", load.pid, "-F", 9999, "-d", 3, "--no-finalize")
        with Wan(server, LINK_BITS_PER_S, ROUND_TRIP_S):
            words = ["-p", load.pid, "-F", 999, "-d", seconds, "--no-finalize"]
            result = sonde.open(sonde.directory / "far.sonde")
            with sonde.start("record", *server.arguments, "-o", result.path, *words) as client:
                stored_at = last_batch_time(client, result.path / "streams" / "0")
        data = sonde.directory / "perf.data"
        perf = ["perf", "record", "-q", "-z", "--call-graph", "dwarf", "-F", "999", "-B", "-N"]
        subprocess.run([*perf, "-o", data, "-p", pids(load), "--", "sleep", "2"], check=True)
    summary = result.summary()
    lag_s = stored_at - summary["start_unix_s"] - summary["duration_s"]
    rate, lost = summary["stream_bytes"] / summary["duration_s"], summary["lost_samples"]
    room = LINK_BITS_PER_S / 8
    theirs = kilobytes(data.stat().st_size / 2)
    return [
        ["bytes a second", kilobytes(rate), theirs, kilobytes(room), verdict(rate < room)],
        ["samples a second", f"{summary['samples'] / summary['duration_s']:,.0f}", "", "", ""],
        ["binaries that were not cached", kilobytes(summary["file_bytes"]), "", "", ""],
        ["lost samples", str(lost), "", "0", verdict(not lost)],
        ["lag at the end", f"{lag_s:.1f} s", "", "2 s", verdict(lag_s <= LONGEST_LAG_S)],
    ]


def run(options):
    quick = options.repeats == 1
    with contextlib.ExitStack() as stack:
        directories = [stack.enter_context(machine.public_directory()) for _ in range(3)]
        sonde, readings = driver.Sonde(directories[0]), []
        growth = threading.Thread(
            target=watch_growth, args=(driver.Sonde(directories[1]), 20 if quick else 100, readings)
        )
        growth.start()
        sqlite, postgres = sqlite_load(directories[2]), postgres_load(directories[2])
        costs = [
            cost_row("sqlite3 twice", sonde, sqlite, 4 if quick else 12),
            cost_row("PostgreSQL under pgbench", sonde, postgres, 4 if quick else 12),
        ]
        link = link_rows(sonde, postgres, 5 if quick else 12)
        growth.join()
    header = ["", "Sonde", "perf", "target", "verdict"]
    print_table("The flight recorder's share of a CPU, with two CPUs busy", header, costs)
    title = f"The flight recorder over {len(readings)} turns of its window"
    print_table(title, ["", "early", "late", "verdict"], growth_rows(readings))
    print_table("PostgreSQL at 999 Hz over 256 kbit/s with a 300 ms round trip", header, link)
