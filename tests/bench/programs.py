"""The programs that are profiled. Each does a fixed amount of work, of a few seconds."""

import dataclasses
import shutil
import subprocess
import sys
import typing

from machine import WORKLOADS


@dataclasses.dataclass
class Program:
    title: str
    prepare: typing.Callable  # takes an empty public directory, and returns the command
    whole_target: float = 0.999
    options: tuple = ()  # for `sonde record`


def compiler(directory):
    return ["g++", "-O2", "-c", WORKLOADS / "regex.cc", "-o", directory / "regex.o"]


def python(directory):
    return [sys.executable, WORKLOADS / "interpreter.py"]


def sqlite(directory):
    return ["sqlite3", ":memory:", f".read '{WORKLOADS / 'queries.sql'}'"]


def postgres(directory):
    """The server and pgbench are both in the profile. The server refuses to run as root."""
    shutil.chown(directory, "nobody")
    script = shutil.copy(WORKLOADS / "pgbench.sh", directory)
    pgbench = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", script, directory]
    subprocess.run([*pgbench, "--initialize", "--scale=4"], check=True, capture_output=True)
    return [*pgbench, "--no-vacuum", "--client=4", "--jobs=2", "--transactions=5000"]


def pinned_postgres(directory):
    """Where its processes run sways pgbench by a tenth. On one CPU it is steady."""
    command = postgres(directory)
    return ["taskset", "-c", "0", *command[:-1], "--transactions=3000"]


PROGRAMS = {
    "compile": Program("C++ compile", compiler, whole_target=0.99),
    "python": Program("CPython, native frames as the peers have", python, options=("--native",)),
    "python-frames": Program("CPython, with Python frames", python),
    "sqlite": Program("sqlite3", sqlite),
    "postgres": Program("PostgreSQL under pgbench", postgres),
    "pinned": Program("PostgreSQL under pgbench, on one CPU", pinned_postgres),
}
