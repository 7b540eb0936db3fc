"""How much the ptrace engine slows a busy program at its default rate.

Each round runs the program alone and under `sonde record --engine ptrace` on this machine, in an
order that alternates. The slowdown is the program's own wall time against its time alone in the
same round: the mean over all rounds (--pairs), with its 95% confidence interval.
"""

import statistics
import sys

import machine
from driver import Sonde
from meters import Meter, timed
from programs import PROGRAMS
from tables import mean_and_margin, percent, print_table, verdict

TIMED = ["compile", "python", "sqlite", "postgres"]
TARGET = 0.03


def measure(program, directory, pairs):
    """The slowdown in each round, and the summaries of the recordings."""
    sonde, meter = Sonde(directory), Meter(directory)
    command = [*meter.prefix, *map(str, program.prepare(directory))]
    slowdowns, summaries = [], []
    for number in range(pairs):
        wall = {}
        for traced in (number % 2, 1 - number % 2):
            if traced:
                result = sonde.record(
                    "--engine", "ptrace", *program.options, "--", *command, deadline=600
                )
                summaries.append(result.summary())
            else:
                timed(command, cwd=directory, env=sonde.environment)
            wall[traced], _ = meter.take()
        slowdowns.append(wall[1] / wall[0] - 1)
    return slowdowns, summaries


def row(program, pairs):
    print(f"Measuring {program.title} under ptrace", file=sys.stderr)
    with machine.public_directory() as directory:
        slowdowns, summaries = measure(program, directory, pairs)
    mean, margin = mean_and_margin(slowdowns)
    return [
        program.title,
        f"{statistics.median(s['samples'] / s['cpu_s'] for s in summaries):.0f}",
        percent(statistics.median(s["complete_stacks"] for s in summaries)),
        percent(statistics.median(s["agent_cpu_s"] / s["cpu_s"] for s in summaries)),
        f"{mean:+.1%} ± {margin:.1%}",
        "within noise" if abs(mean - TARGET) <= margin else verdict(mean <= TARGET),
    ]


def run(options):
    header = ["", "samples a CPU second", "whole stacks", "agent CPU", "slowdown", "≤ 3%"]
    rows = (row(PROGRAMS[name], options.pairs) for name in options.programs if name in TIMED)
    print_table(f"The ptrace engine, {options.pairs} pairs", header, rows)
