"""What waits cost, beside perf recording cpu-clock and context switches with DWARF stacks.

Each round runs the program alone, under Sonde, under Sonde with --no-waits and under perf, in an
order that rotates. The slowdown is the program's own wall time against its time alone in the same
round: the mean over the rounds (--repeats), with its 95% confidence interval. The other figures
are medians, measured as collectors.py says. perf compresses, and drops what it cannot keep up
with, both of which favour it.

For idle threads, the agent's CPU time is read from outside, once every thread has had its look.
"""

import collections
import contextlib
import statistics
import subprocess
import sys
import time

import live
import machine
from collectors import RATE, Collector, Perf, Sonde
from driver import Sonde as Client
from programs import postgres
from tables import kilobytes, mean_and_margin, milliseconds, percent, print_table, verdict

ROUND_TRIPS = 100_000
IDLE_THREADS = 3000
IDLE_SECONDS = 5


class SondeWithoutWaits(Sonde):
    name = "Sonde, --no-waits"

    def recorder(self):
        return [*super().recorder(), "--no-waits"]


class PerfWithSwitches(Perf):
    def recorder(self):
        self.output.unlink(missing_ok=True)
        events = ["-e", f"cpu-clock/freq={RATE}/", "-e", "context-switches/period=1/"]
        options = [*events, "--call-graph", "dwarf", "-z", "-o", self.output]
        return [*self.outer.prefix, "perf", "record", *options]

    def examine(self, run):
        run.size = self.output.stat().st_size


KINDS = [Sonde, SondeWithoutWaits, PerfWithSwitches]


def measure(command, rounds):
    runs = collections.defaultdict(list)
    with contextlib.ExitStack() as stack:
        order = collections.deque(stack.enter_context(kind()) for kind in (*KINDS, Collector))
        for collector in list(order)[:2]:
            collector.record(command)
        for _ in range(rounds):
            for collector in order:
                runs[collector.name].append(run := collector.record(command))
                collector.examine(run)
            order.rotate()
    return runs


def rows(runs):
    def medians(field):
        return [statistics.median(getattr(run, field) for run in runs[kind.name]) for kind in KINDS]

    def against(values, most):
        ratio = values[0] / values[-1]
        return f"{ratio:.2g}×", f"≤ {most}×", verdict(values[0] <= most * values[-1])

    slowdowns = [
        mean_and_margin(
            [
                run.program_wall / alone.program_wall - 1
                for run, alone in zip(runs[kind.name], runs[Collector.name])
            ]
        )
        for kind in KINDS
    ]
    cells = ["{:+.1%} ± {:.1%}".format(*each) for each in slowdowns]
    yield ["slowdown", *cells, *against([mean for mean, _ in slowdowns], 0.5)]
    yield ["bytes", *map(kilobytes, medians("size")), *against(medians("size"), 0.01)]
    yield ["collector CPU", *map(milliseconds, medians("cpu")), "", "", ""]


def compare(title, command, rounds, switches=None):
    print(f"Measuring {title}", file=sys.stderr)
    runs = measure(command, rounds)
    alone = statistics.median(run.program_wall for run in runs[Collector.name])
    rate = f", {switches / alone:,.0f} switches a second" if switches else ""
    header = ["", *(kind.name for kind in KINDS), "against perf", "target", "verdict"]
    print_table(f"Waits: {title} ({alone:.1f} s alone{rate})", header, rows(runs))


def idle_share(program, directory, engine):
    """The share of a CPU that the agent takes."""
    command = [program, "idle", IDLE_THREADS, 600]
    with machine.running(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        arguments = ["--engine", engine, "-p", process.pid]
        with live.recording(Client(directory), *arguments, name=engine) as recording:
            recording.await_batches(20)
            agents = recording.agents()

            def used():
                clocks = ((~agent.pid << 3) | 2 for agent in agents)  # as clock_getcpuclockid
                return sum(map(time.clock_gettime, clocks))

            before = used()
            time.sleep(IDLE_SECONDS)
            return (used() - before) / IDLE_SECONDS


def run(options):
    with machine.public_directory() as directory:
        program = directory / "threads"
        source = machine.WORKLOADS / "waits" / "threads.c"
        subprocess.run(["gcc", "-O2", "-g", "-pthread", source, "-o", program], check=True)
        command = [program, "pong", "1", str(ROUND_TRIPS)]
        compare("a pipe ping-pong", command, options.repeats, 2 * ROUND_TRIPS)
        shares = {name: idle_share(program, directory, name) for name in ("auto", "ptrace")}
    with machine.public_directory() as directory:
        compare("PostgreSQL under pgbench", postgres(directory), options.repeats)
    print_table(
        f"Waits: {IDLE_THREADS:,} idle threads",
        ["engine", "the agent's share of a CPU", "target", "verdict"],
        [[name, percent(share), "< 1%", verdict(share < 0.01)] for name, share in shares.items()],
    )
