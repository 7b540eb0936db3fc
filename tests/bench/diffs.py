"""How often `sonde diff` raises a false alarm on a real program, and how often a true one.

The sqlite3 shell fills, indexes and groups a table. A pool of runs is recorded once, and every
third run has 10% more rows, which is the regression. Each comparison draws its runs from the pool
without replacement, by a fixed seed, so comparisons share runs and are not independent trials. An
alarm is exit status 1 from `--fail-above 5`. The spread is the standard deviation of the unchanged
runs' CPU time, over its mean. For each of --pairs, the pool has 9 runs and a line 10 comparisons.
"""

import random
import statistics
import sys

import machine
from driver import Sonde
from tables import print_table, verdict

ROWS, GROWTH = 200_000, 1.1


def sqlite(rows):
    script = (machine.WORKLOADS / "diff" / "sales.sql").read_text()
    return ["sqlite3", ":memory:", script.replace("ROWS", str(rows))]


def record_pool(sonde, size):
    """Results of the program as it is, and as it regressed. They alternate, so drift hits both."""
    same, slower = [], []
    for run in range(size):
        print(f"run {run + 1} of {size}", file=sys.stderr)
        pool, rows = (slower, ROWS * GROWTH) if run % 3 == 2 else (same, ROWS)
        pool.append(sonde.record("-q", "--", *sqlite(round(rows))))
    return same, slower


def alarms(sonde, same, other, runs, comparisons):
    chance, count = random.Random(1), 0
    for _ in range(comparisons):
        base = chance.sample(same, runs)
        new = chance.sample([result for result in other if result not in base], runs)
        sides = (",".join(result.path.name for result in side) for side in (base, new))
        status = sonde("diff", *sides, "--fail-above", 5, status=None).returncode
        if status not in (0, 1):
            raise RuntimeError("sonde diff failed")
        count += status
    return count


def print_verdicts(sonde, pairs):
    same, slower = record_pool(sonde, 9 * pairs)
    before, after = ([result.summary()["cpu_s"] for result in pool] for pool in (same, slower))
    mean, runs, comparisons = statistics.mean(before), min(10, len(slower)), 10 * pairs

    def row(title, other, runs, target, is_met):
        count = alarms(sonde, same, other, runs, comparisons)
        judged = verdict(is_met(100 * count / comparisons)) if target else ""
        return [title, str(runs), f"{count} of {comparisons}", target, judged]

    print_table(
        f"Verdicts of `diff` on sqlite3: draws from {len(same)} runs of {mean:.2f} s with a spread "
        f"of {statistics.stdev(before) / mean:.1%}, and {len(slower)} that are "
        f"{statistics.mean(after) / mean - 1:.1%} slower",
        ["", "runs a side", "alarms", "target", ""],
        [
            row("same against same", same, runs, "≤ 1 in 100", lambda share: share <= 1),
            row("against the regression", slower, runs, "≥ 95 in 100", lambda share: share >= 95),
            row("same against same", same, 1, "", None),
        ],
    )


def run(options):
    with machine.public_directory() as directory:
        print_verdicts(Sonde(directory), options.pairs)
