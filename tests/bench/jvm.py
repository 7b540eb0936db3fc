"""What a sample of a JVM costs the agent, against a sample of native code.

Each round records javac as it compiles the JDK's XML parser, and g++ as it compiles C++ for about
as long. Both have deep stacks that seldom repeat, and javac keeps making new code to its end. Then
it records a Java loop and a C loop, whose stacks all repeat. The cost is the summary's
agent_cpu_s, start-up and waits included, over its samples: the median of --repeats rounds, after
one short recording that fills the cache of binaries.
"""

import statistics
import subprocess
import sys

import machine
from driver import Sonde
from java import Jdk, conda_home
from programs import compiler
from tables import percent, print_table, verdict

TARGET = 2


def measure(sonde, command):
    summary = sonde.record("--", *command, deadline=600).summary()
    return summary["agent_cpu_s"] / summary["samples"] * 1e6, summary["complete_stacks"]


def row(title, sonde, java, native, repeats):
    print(f"Measuring {title}", file=sys.stderr)
    rounds = [(*measure(sonde, java), measure(sonde, native)[0]) for _ in range(repeats)]
    on_jvm, whole, natively = map(statistics.median, zip(*rounds))
    ratio = on_jvm / natively
    costs = [f"{on_jvm:.1f} µs", f"{natively:.1f} µs", f"{ratio:.2f}"]
    return [title, percent(whole), *costs, verdict(ratio <= TARGET)]


def run(options):
    prefix = machine.BUILD / "conda" / "openjdk@21"
    if not (prefix / ".installed").exists():
        print("Leaving out Java: its JDK comes from conda-forge.", file=sys.stderr)
        return
    with machine.public_directory() as directory:
        sonde = Sonde(directory)
        jdk = Jdk(21, conda_home(prefix), directory / "classes").build()
        split = directory / "split"
        subprocess.run(["gcc", "-O2", machine.WORKLOADS / "split.c", "-o", split], check=True)
        thrice = ["sh", "-c", '"$@" && "$@" && "$@"', "sh", *compiler(directory)]
        sonde.record("--", "sh", "-c", '"$@"; g++ -xc++ -c /dev/null', "sh", *jdk.java("Split", 0))
        pairs = {
            "javac, against g++": (jdk.javac_on_xerces(directory), thrice),
            "a loop, against one in C": (jdk.java("Split", 4.7), [split, 5]),
        }
        rows = [row(title, sonde, *pair, options.repeats) for title, pair in pairs.items()]
    header = ["", "whole stacks", "a sample on the JVM", "on native code", "ratio", "≤ 2"]
    print_table("The agent's CPU time on a JVM", header, rows)
