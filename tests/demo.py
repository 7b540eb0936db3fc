"""Profiles the sqlite3 shell through a throwaway sshd on loopback, and prints the report."""

import shlex
import shutil

import machine
from driver import Sonde
from sshd import Sshd


def show(sonde, *arguments):
    print(f"\n$ sonde {shlex.join(arguments)}", flush=True)
    sonde(*arguments, stdout=None, stderr=None)


with machine.public_directory() as directory, Sshd() as server:
    print(f"Started a throwaway sshd on 127.0.0.1:{server.port}, with keys of its own.")
    sonde = Sonde(directory)
    queries = shutil.copy(machine.WORKLOADS / "queries.sql", directory)
    program = ["sqlite3", ":memory:", f".read {queries}"]
    show(sonde, "record", *server.arguments, "-q", "-o", "demo.sonde", "--", *program)
    show(sonde, "report", "demo.sonde")
print(f"\nTry it on a machine of yours: {sonde.program} record USER@HOST -p PID -d 10")
