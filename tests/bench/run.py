"""Runs the benchmarks, and prints their tables as Markdown on stdout.

A benchmark is a module beside this one, named in BENCHMARKS, with a function run(options). Its
docstring states its method.
"""

import argparse
import importlib
import os
import platform
import re
from pathlib import Path

from programs import PROGRAMS

BENCHMARKS = [
    "overhead",
    "waits",
    "system",
    "ptrace",
    "python",
    "jvm",
    "startup",
    "tasks",
    "reports",
    "diffs",
    "page",
    "symbolize",
    "sessions",
    "hosts",
]
ON_REQUEST = ["soak"]


def parse_options():
    parser = argparse.ArgumentParser(prog="make bench BENCH='...'", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS + ON_REQUEST, default=BENCHMARKS)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median (3)")
    parser.add_argument("--pairs", type=int, default=10, help="runs behind each slowdown (10)")
    options = parser.parse_args()
    if min(options.repeats, options.pairs) < 1:
        parser.error("--repeats and --pairs must be at least 1")
    return options


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} CPUs ({processor}), Linux {platform.release()}."


if __name__ == "__main__":
    options = parse_options()
    print(describe_machine())
    for name in options.only:
        importlib.import_module(name).run(options)
