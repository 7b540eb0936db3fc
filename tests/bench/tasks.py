"""What a task costs the program, and what a flood of them costs the agent.

A task       The CPU time of a begin and an end with nothing between, in a loop, while Sonde records
             at its default rate, and with no Sonde. ITT is Intel's own static library.
A flood      Two threads run tasks back to back: empty ones, which the program only counts, and ones
             of some microseconds, which all pass through its rings.

Each figure is the median of --repeats runs.
"""

import statistics
import subprocess

import machine
from driver import Sonde
from tables import kilobytes, megabytes, percent, print_table, verdict

LIMIT_NS = 100
LOOP = 20_000_000
FLOODS = {"empty": (LOOP, 0), "short": (1_000_000, 4000)}


def build(directory):
    apis, itt = {"sonde.h": []}, machine.BUILD / "conda" / "ittapi-static"
    if (itt / ".installed").exists():
        apis["ITT"] = ["-DITT", f"-I{itt}/include", itt / "lib" / "libittnotify.a", "-ldl"]
    for api, flags in apis.items():
        source, program = machine.WORKLOADS / "tasks" / "scenes.c", directory / api
        subprocess.run(["gcc", "-O2", "-pthread", source, *flags, "-o", program], check=True)
        yield api, program


def cost_row(sonde, api, program, repeats):
    command = [program, "cost", str(LOOP)]
    alone = statistics.median(float(subprocess.check_output(command)) for _ in range(repeats))
    recorded = statistics.median(
        float(sonde.record("--", *command).recording.stdout) for _ in range(repeats)
    )
    cells = [f"{recorded:.0f} ns", f"{alone:.1f} ns", f"< {LIMIT_NS} ns"]
    return [api, *cells, verdict(recorded < LIMIT_NS)]


def flood(sonde, program, each, turns):
    result = sonde.record("--", program, "flood", each, turns)
    summary, [row] = result.summary(), result.rows("tasks")
    seconds = summary["duration_s"]
    return [
        row["count"] / seconds,
        row["count"] / (2 * each),
        summary["agent_cpu_s"] / seconds,
        summary["stream_bytes"] / seconds,
        summary["agent_peak_rss_bytes"],
    ]


def flood_row(sonde, program, name, repeats):
    runs = [flood(sonde, program, *FLOODS[name]) for _ in range(repeats)]
    rate, counted, cpu, sent, memory = map(statistics.median, zip(*runs))
    return [
        name,
        f"{rate:,.0f}",
        percent(counted),
        percent(cpu),
        kilobytes(sent),
        megabytes(memory),
    ]


def run(options):
    with machine.public_directory() as directory:
        sonde, programs = Sonde(directory), dict(build(directory))
        print_table(
            "The cost of a task",
            ["API", "recorded", "with no Sonde", "target", ""],
            [cost_row(sonde, *each, options.repeats) for each in programs.items()],
        )
        print_table(
            "A flood of tasks",
            ["tasks", "a second", "counted", "agent CPU", "sent a second", "agent memory"],
            [flood_row(sonde, programs["sonde.h"], name, options.repeats) for name in FLOODS],
        )
