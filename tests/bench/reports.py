"""Reading results: a usual one beside perf, a hundred at once, and a very large one.

Usual      The first of --programs, recorded at 999 Hz by Sonde and by `perf record --call-graph
           dwarf -z`. perf is run once, with warm caches and --no-inline, which spares it most.
A hundred  That recording a hundred times: as the streams of one result, and as separate results.
Large      10 million samples with 200,000 distinct stacks, and a tenth of that, which
           client/large_result.c writes from a fixed seed. Growth is the larger result's time over
           the smaller's, which is linear at 10.

Results are finalized beforehand. Each of Sonde's figures is the median of --repeats runs, with the
output thrown away. For a quick look: --repeats 1.
"""

import os
import shutil
import statistics
import subprocess

import machine
from driver import Sonde
from meters import timed, timed_with_memory
from programs import PROGRAMS
from tables import megabytes, milliseconds, print_table, verdict

SAMPLES, STACKS, SCALE, HOSTS = 10_000_000, 200_000, 10, 100
LIMIT_S, LIMIT_BYTES = 1, 500e6
USUAL_LIMIT_S, PERF_RATIO = 0.05, 0.1
PERF_REPORT = "report --stdio --no-inline -i RESULT"

# Sonde's words, and those of perf's matching command or None. RESULT stands for the recording, and
# FUNCTION for its hottest function, which perf knows as SYMBOL. COPY is a copy of the recording,
# and FROM_1_S all of it but its first second.
COMMANDS = {
    "report RESULT": f"{PERF_REPORT} --no-children -g none",
    "report RESULT --view summary --format json": None,
    "report RESULT --view hotspots --format csv": f"{PERF_REPORT} --children -g none",
    "report RESULT --view top-down": f"{PERF_REPORT} --children -g caller",
    "report RESULT --view top-down --format json": None,
    "report RESULT --view bottom-up": f"{PERF_REPORT} --no-children -g callee",
    "report RESULT --function FUNCTION": None,
    "report RESULT --group-by thread,function": f"{PERF_REPORT} --children -g none -s pid,sym",
    "report RESULT --own-code --time 1-50 --focus [Hh]andler<1|^main": None,
    "report RESULT --view threads": None,
    "report RESULT --view locks": None,
    "annotate RESULT FUNCTION": "annotate --stdio -i RESULT SYMBOL",
    "diff RESULT COPY": "diff RESULT COPY",
    "diff RESULT COPY --group-by line --format csv": None,
    "diff RESULT FROM_1_S": None,
    "export RESULT --format folded": None,
    "export RESULT --format pprof": None,
    "export RESULT --format svg": None,
    "export RESULT --format csv": None,
    "export RESULT --format json": None,
    "export RESULT --format html": None,
}


def spell(command, results, function):
    meanings = {"RESULT": results, "FUNCTION": [function], "SYMBOL": [function.partition("(")[0]]}
    meanings |= {"COPY": [f"{results[0]}-copy"], "FROM_1_S": [f"{results[0]}@1-"]}
    return [part for word in command.split() for part in meanings.get(word, [word])]


def title(command):
    return "`" + command.replace(" RESULT", "").replace("|", "\\|") + "`"


def hottest(sonde, result):
    rows = sonde.open(result).rows()
    return next(row["function"] for row in rows if not row["inlined"] and "[" not in row["module"])


def measure(sonde, words, repeats):
    options = {"env": sonde.environment, "stderr": subprocess.DEVNULL}
    runs = [timed_with_memory([sonde.program, *words], **options) for _ in range(repeats)]
    return map(statistics.median, zip(*runs))


def usual_rows(sonde, result, program, repeats):
    data = sonde.directory / "perf.data"
    quiet = {"env": sonde.environment, "stderr": subprocess.DEVNULL}
    record = ["perf", "record", "--call-graph", "dwarf", "-z", "-F", "999", "-o", data]
    timed([*record, "--", *program], **quiet)
    shutil.copy(data, f"{data}-copy")
    shutil.copytree(result, f"{result}-copy", copy_function=os.link)
    function = hottest(sonde, result)
    for command, peer in COMMANDS.items():
        seconds, _ = measure(sonde, spell(command, [result], function), repeats)
        met, cells = seconds <= USUAL_LIMIT_S, ["", ""]
        if peer:
            perf_s = timed(["perf", *spell(peer, [data], function)], **quiet)
            met &= seconds <= PERF_RATIO * perf_s
            cells = [milliseconds(perf_s), f"{seconds / perf_s:.3f}"]
        yield [title(command), milliseconds(seconds), *cells, verdict(met)]


def hundred_rows(sonde, result, repeats):
    def copy(name):
        return shutil.copytree(result, sonde.directory / name, copy_function=os.link)

    fleet = copy("fleet")
    for stream in range(1, HOSTS):
        os.link(fleet / "streams" / "0", fleet / "streams" / str(stream))
    for name, words in {
        "`finalize`, one stream": ["finalize", result],
        f"`finalize`, {HOSTS} streams": ["finalize", fleet],
        f"`report`, {HOSTS} streams": ["report", fleet],
        f"`report`, {HOSTS} results": ["report", *(copy(f"copy{i}") for i in range(HOSTS))],
    }.items():
        seconds, size = measure(sonde, words, repeats)
        yield [name, milliseconds(seconds), megabytes(size)]


def make_large(sonde, divisor):
    path = sonde.directory / f"large{divisor}"
    sizes = [str(SAMPLES // divisor), str(STACKS // divisor)]
    subprocess.run([machine.BUILD / "large_result", path, *sizes], check=True)
    sonde("finalize", path)
    shutil.copytree(path, f"{path}-copy")
    return [path], hottest(sonde, path)


def large_rows(sonde, repeats):
    small, large = make_large(sonde, SCALE), make_large(sonde, 1)
    for command in COMMANDS:
        small_s, _ = measure(sonde, spell(command, *small), repeats)
        seconds, size = measure(sonde, spell(command, *large), repeats)
        met = seconds <= LIMIT_S and size <= LIMIT_BYTES and seconds <= SCALE * small_s
        cells = [milliseconds(small_s), milliseconds(seconds), f"{seconds / small_s:.1f}×"]
        yield [title(command), *cells, megabytes(size), verdict(met)]


def run(options):
    usual = PROGRAMS[options.programs[0]]
    with machine.public_directory() as directory, machine.public_directory() as scratch:
        sonde, program = Sonde(directory), usual.prepare(scratch)
        result = sonde.record("-F", 999, "--", *program).path
        target = f"≤ {milliseconds(USUAL_LIMIT_S)} and {PERF_RATIO}×"
        print_table(
            f"Reading a usual result: {usual.title}",
            ["", "Sonde", "perf", "Sonde / perf", target],
            usual_rows(sonde, result, program, options.repeats),
        )
        print_table(
            f"Reading {HOSTS} such recordings",
            ["", "time", "memory"],
            hundred_rows(sonde, result, options.repeats),
        )
        target = f"≤ {LIMIT_S} s, {SCALE}× and {megabytes(LIMIT_BYTES)}"
        print_table(
            f"Reading {SAMPLES:,} samples",
            ["", "1 million", "10 million", "growth", "memory", target],
            large_rows(sonde, options.repeats),
        )
