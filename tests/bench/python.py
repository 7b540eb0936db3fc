"""Sonde against `py-spy record --native`, at the same rate, on Debian's CPython.

Each round runs the program alone and under each, in an order that rotates. CPU time is measured as
in collectors.py. py-spy stops the program for each sample, and falls behind a rate that it cannot
keep, so the samples that it really took are counted too. The slowdown is the program's own wall
time against its time alone in the same round: the mean over --pairs rounds (at most 5), with its
95% confidence interval.
"""

import contextlib
import re
import statistics
import sys

import machine
from collectors import RATE, Collector, Sonde
from programs import PROGRAMS
from tables import mean_and_margin, milliseconds, print_table, verdict

MOST_ROUNDS = 5
TARGET = 0.5


class PySpy(Collector):
    name = "py-spy"
    program = machine.BUILD / "conda" / "py-spy" / "bin" / "py-spy"

    def recorder(self):
        options = ["--native", "--subprocesses", "--rate", RATE, "--format", "raw"]
        return [*self.outer.prefix, self.program, "record", *options, "-o", self.output]

    def samples(self):
        return sum(map(int, re.findall(r" (\d+)$", self.output.read_text(), re.MULTILINE)))


def run(options):
    if not PySpy.program.exists():
        print("\nThe Python benchmark is left out: py-spy comes from conda-forge.")
        return
    with contextlib.ExitStack() as stack:
        collectors = [stack.enter_context(kind()) for kind in (Collector, Sonde, PySpy)]
        alone, sonde, spy = collectors
        command = PROGRAMS["python"].prepare(stack.enter_context(machine.public_directory()))
        sonde.record(command)  # fills the caches
        runs = {collector: [] for collector in collectors}
        for number in range(min(options.pairs, MOST_ROUNDS)):
            print(f"Measuring Python, round {number + 1}", file=sys.stderr)
            for collector in collectors[number % 3 :] + collectors[: number % 3]:
                runs[collector].append(collector.record(command))
        samples = sonde.client.open(sonde.output).summary()["samples"], spy.samples()

    cpu = [statistics.median(run.cpu for run in runs[each]) for each in (sonde, spy)]
    slowdowns = [
        mean_and_margin(
            [run.program_wall / base.program_wall - 1 for run, base in zip(runs[each], runs[alone])]
        )
        for each in (sonde, spy)
    ]

    def row(title, values, cells):
        ratio = values[0] / values[1]
        return [title, *cells, f"{ratio:.2f}×", f"≤ {TARGET}×", verdict(ratio <= TARGET)]

    each = [seconds / count for seconds, count in zip(cpu, samples)]
    rows = [
        ["samples", *(f"{count:,}" for count in samples), "", "", ""],
        row("collector CPU", cpu, map(milliseconds, cpu)),
        row("the same for a sample", each, (f"{seconds * 1e6:,.0f} µs" for seconds in each)),
        row(
            f"slowdown, {len(runs[alone])} rounds",
            [mean for mean, _ in slowdowns],
            (f"{mean:+.1%} ± {margin:.1%}" for mean, margin in slowdowns),
        ),
    ]
    header = ["", "Sonde", "py-spy --native", "ratio", "target", "verdict"]
    print_table(f"Python frames at {RATE} Hz", header, rows)
