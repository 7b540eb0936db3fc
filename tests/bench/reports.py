"""Reading a large result: 10 million samples with 200,000 distinct stacks, and a tenth of that.

client/large_result.c writes both, from a fixed seed, and they are finalized beforehand. Each figure
is the median of --repeats runs, with the output thrown away. Growth is the larger result's time
over the smaller's, which is linear at 10.
"""

import statistics
import subprocess

import machine
from driver import Sonde
from meters import timed_with_memory
from tables import megabytes, milliseconds, print_table, verdict

SAMPLES, STACKS, SCALE = 10_000_000, 200_000, 10
LIMIT_S, LIMIT_BYTES = 1, 500e6
COMMANDS = [
    "report",
    "report --view summary --format json",
    "report --view hotspots --format csv",
    "report --view top-down",
    "report --view hotspots --time 10-50 --focus Handler<1",
    "export --format folded",
]


def make_result(sonde, divisor):
    path = sonde.directory / f"result{divisor}"
    sizes = [str(SAMPLES // divisor), str(STACKS // divisor)]
    subprocess.run([machine.BUILD / "large_result", path, *sizes], check=True)
    sonde("finalize", path)
    return path


def measure(sonde, command, result, repeats):
    words = [sonde.program, *command.split(), result]
    runs = [timed_with_memory(words, env=sonde.environment) for _ in range(repeats)]
    return map(statistics.median, zip(*runs))


def rows(sonde, repeats):
    small, large = make_result(sonde, SCALE), make_result(sonde, 1)
    for command in COMMANDS:
        small_s, _ = measure(sonde, command, small, repeats)
        seconds, size = measure(sonde, command, large, repeats)
        met = seconds <= LIMIT_S and size <= LIMIT_BYTES and seconds <= SCALE * small_s
        cells = [milliseconds(small_s), milliseconds(seconds), f"{seconds / small_s:.1f}×"]
        yield [f"`{command}`", *cells, megabytes(size), verdict(met)]


def run(options):
    target = f"≤ {LIMIT_S} s, {SCALE}× and {megabytes(LIMIT_BYTES)}"
    with machine.public_directory() as directory:
        print_table(
            f"Reading {SAMPLES:,} samples",
            ["", "1 million", "10 million", "growth", "memory", target],
            rows(Sonde(directory), options.repeats),
        )
