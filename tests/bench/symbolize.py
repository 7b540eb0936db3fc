"""Naming 100,000 distinct addresses, with inlined frames, beside llvm-symbolizer and addr2line.

The binary is Ceph's librbd from Debian: C++ with over 300 MB of DWARF, compressed with zlib. Its
packages are unpacked under the build directory, not installed. The addresses are a seeded random
sample of its code, in rising order, which suits the peers. Each tool prints every frame, demangled.
Sonde's time also covers making a result, hashing and archiving both files, and writing the index.

"First time" starts with an empty cache, and "again" with the one that it left. Each figure is the
median of --repeats runs, in turn. A peer that passes the time limit is stopped and not run again.
"""

import collections
import os
import statistics
import tempfile
from pathlib import Path

import naming
from machine import BUILD
from meters import timed_with_memory
from tables import megabytes, milliseconds, print_table, verdict

PACKAGES = BUILD / "amd64" / "root"
ADDRESSES = 100_000
LIMIT_S = 60
FIRST, AGAIN = "Sonde, first time", "Sonde, again"


def measure(command, addresses, cache):
    """Its wall time and its peak resident size."""
    environment = {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": cache}
    with addresses.open() as stdin:
        return timed_with_memory(command, LIMIT_S, stdin=stdin, env=environment)


def measure_all(repeats):
    library = next(PACKAGES.glob("usr/lib/*/librbd.so.1")).resolve()
    debug_root = PACKAGES / "usr" / "lib" / "debug"
    debug_file = debug_root / naming.build_id_path(library)
    sample = "".join(f"{address:#x}\n" for address in naming.text_sample(library, ADDRESSES))
    runs = collections.defaultdict(list)
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as scratch:
            (addresses := Path(scratch, "addresses")).write_text(sample)
            sonde = BUILD / "release" / "symbolize"
            commands = {
                FIRST: [sonde, Path(scratch, "first"), library, debug_root],
                AGAIN: [sonde, Path(scratch, "again"), library, debug_root],
                "llvm-symbolizer": ["llvm-symbolizer", f"--obj={debug_file}"],
                "addr2line -i": ["addr2line", "-i", "-f", "-C", "-e", debug_file],
            }
            for name, command in commands.items():
                if all(seconds < LIMIT_S for seconds, _ in runs[name]):
                    runs[name].append(measure(command, addresses, scratch))
    return {name: list(map(statistics.median, zip(*each))) for name, each in runs.items()}


def run(options):
    figures = measure_all(options.repeats)
    peer = min(figure for name, figure in figures.items() if name not in (FIRST, AGAIN))
    times = [("over " if s >= LIMIT_S else "") + milliseconds(s) for s, _ in figures.values()]
    sizes = [megabytes(size) for _, size in figures.values()]
    time_ratio, size_ratio = (ours / theirs for ours, theirs in zip(figures[FIRST], peer))
    print_table(
        f"Naming {ADDRESSES:,} addresses of librbd",
        ["", *figures, "first time / faster peer", "target", ""],
        [
            ["time", *times, f"{time_ratio:.2f}×", "≤ 0.5×", verdict(time_ratio <= 0.5)],
            ["memory", *sizes, f"{size_ratio:.2f}×", "≤ 1×", verdict(size_ratio <= 1)],
        ],
    )
