"""What a recording costs: Sonde over loopback SSH, beside perf and samply.

After one unmeasured recording, each round runs the program alone, under Sonde and under perf, in an
order that rotates. The first rounds (--repeats) also run samply and Sonde with empty caches, and
read every recording. A figure is the median over those rounds, but for lost samples (their sum) and
memory (the highest). collectors.py says how each is measured.

The slowdown is the program's own wall time against its time alone in the same round: the mean over
all rounds (--pairs), with its 95% confidence interval. Its verdict rests on the paired differences
between Sonde and perf, and is "within noise" when their interval includes zero.
"""

import collections
import contextlib
import functools
import os
import statistics
import sys

import machine
from collectors import Collector, Perf, Samply, Sonde
from programs import PROGRAMS
from tables import kilobytes, mean_and_margin, megabytes, milliseconds, percent
from tables import print_table, verdict

COLD = "Sonde, cold"
COLUMNS = [Sonde.name, Perf.name, Samply.name, COLD]
MEMORY_LIMIT = 32e6 + 2e6 * max(0, os.cpu_count() - 2)


def measure(command, options, sonde_options=()):
    """The runs of each collector, by its name."""
    runs = collections.defaultdict(list)

    def record(collector, name, examine):
        runs[name].append(run := collector.record(command))
        if examine:
            collector.examine(run)

    with contextlib.ExitStack() as stack:
        paired = [
            stack.enter_context(each) for each in (Sonde(*sonde_options), Collector(), Perf())
        ]
        others = [stack.enter_context(Samply())] if Samply.program.exists() else []
        paired[0].examine(paired[0].record(command))
        for number in range(options.pairs):
            print(f"  round {number + 1} of {options.pairs}", file=sys.stderr)
            in_full = number < options.repeats
            order = collections.deque(paired + others if in_full else paired)
            order.rotate(number)
            for collector in order:
                record(collector, collector.name, in_full)
            if in_full:
                with Sonde(*sonde_options) as cold:
                    record(cold, COLD, in_full)
    return runs


class Figure:
    """One field of the examined runs, for each collector that has it."""

    def __init__(self, runs, columns, field, show, combine=statistics.median):
        self.columns, self.show, self.values = columns, show, {}
        for name in columns:
            values = [getattr(run, field) for run in runs[name] if run.size is not None]
            if values and None not in values:
                self.values[name] = combine(values)
        self.sonde = self.values[Sonde.name]
        self.peers = [self.values[name] for name in (Perf.name, Samply.name) if name in self.values]

    def row(self, title, comparison="", target="", met=None):
        cells = [
            self.show(self.values[name]) if name in self.values else "" for name in self.columns
        ]
        return [title, *cells, comparison, target, "" if met is None else verdict(met)]

    def row_against_half(self, title):
        ratio = self.sonde / min(self.peers)
        return self.row(title, f"{ratio:.2f}×", "≤ 0.5×", ratio <= 0.5)


def slowdown_row(runs):
    alone = [run.program_wall for run in runs[Collector.name]]
    sonde, perf = (
        [run.program_wall / base - 1 for run, base in zip(runs[name], alone)]
        for name in (Sonde.name, Perf.name)
    )
    differences = [ours - theirs for ours, theirs in zip(sonde, perf)]
    cells = ["{:+.1%} ± {:.1%}".format(*mean_and_margin(v)) for v in (sonde, perf, differences)]
    mean, margin = mean_and_margin(differences)
    outcome = "within noise" if abs(mean) <= margin else verdict(mean < 0)
    return [f"slowdown, {len(alone)} pairs", *cells[:2], "", "", cells[2], "≤ perf's", outcome]


def cost_rows(runs, whole_target, columns=COLUMNS):
    figure = functools.partial(Figure, runs, columns)
    yield figure("cpu", milliseconds).row_against_half("collector CPU")
    yield figure("size", kilobytes).row_against_half("bytes on the wire, or in the file")
    yield figure("tcp_bytes", kilobytes).row("TCP bytes of the whole SSH connection")
    yield figure("report_wall", milliseconds).row_against_half("finalize and first report")
    whole = figure("whole", percent)
    lead = whole.sonde - max(whole.peers)
    met = lead >= -0.001 and whole.sonde >= whole_target
    target = f"≥ -0.1 points, and ≥ {whole_target:.1%}"
    yield whole.row("stacks that reach their root", f"{lead * 100:+.2f} points", target, met)
    lost = figure("lost", str, sum)
    yield lost.row("lost samples", "", "none", lost.sonde == 0)
    memory = figure("memory", megabytes, max)
    met = memory.sonde <= MEMORY_LIMIT
    yield memory.row("memory, rings included", "", f"≤ {megabytes(MEMORY_LIMIT)}", met)


def run(options):
    if not Samply.program.exists():
        print(
            "\nsamply is left out, since micromamba is absent: the ratios are against perf alone."
        )
    for name in options.programs:
        program = PROGRAMS[name]
        print(f"Measuring {program.title}", file=sys.stderr)
        with machine.public_directory() as directory:
            runs = measure(program.prepare(directory), options, program.options)
        alone = statistics.median(run.program_wall for run in runs[Collector.name])
        header = ["", *COLUMNS, "against the better peer", "target", "verdict"]
        rows = [*cost_rows(runs, program.whole_target), slowdown_row(runs)]
        print_table(f"{program.title} ({alone:.1f} s alone)", header, rows)
