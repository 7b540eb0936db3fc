"""What recording the whole system costs: `sonde record -a` beside `perf record -a`.

The load is the C++ compile and sqlite3, side by side, over and over. Sonde goes over loopback SSH,
with warm caches. Each collector records for a fixed time, and is measured as collectors.py says.
A figure is the median of --repeats runs, in turn. The slowdown is left to overhead.py.
"""

import collections
import contextlib
import shlex

import machine
import overhead
from collectors import Perf, Sonde
from programs import PROGRAMS
from tables import print_table

SECONDS = 3
LOAD = ["compile", "sqlite"]


def run(options):
    runs = collections.defaultdict(list)
    with machine.public_directory() as directory, contextlib.ExitStack() as stack:
        sonde, perf = stack.enter_context(Sonde()), stack.enter_context(Perf())

        def record(collector):
            with contextlib.ExitStack() as load:
                for name in LOAD:
                    command = shlex.join(map(str, PROGRAMS[name].prepare(directory)))
                    loop = ["sh", "-c", f"while {command} >/dev/null; do :; done"]
                    load.enter_context(
                        machine.running(
                            loop, env={**collector.environment, "TMPDIR": str(directory)}
                        )
                    )
                recorded = collector.record_system(SECONDS)
            collector.examine(recorded)
            return recorded

        record(sonde)
        for _ in range(options.repeats):
            for collector in sonde, perf:
                runs[collector.name].append(record(collector))
    whole_target = min(PROGRAMS[name].whole_target for name in LOAD)
    rows = overhead.cost_rows(runs, whole_target, columns=[Sonde.name, Perf.name])
    header = ["", Sonde.name, Perf.name, "against perf", "target", "verdict"]
    print_table(f"The whole system, for {SECONDS} s", header, rows)
