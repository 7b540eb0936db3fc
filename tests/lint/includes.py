"""Usage: includes.py FILE...

Checks the direction of includes: a stage uses common/, itself and earlier stages only, and the
agent and the client never use each other.
"""

import re
import sys
from pathlib import Path

# Earliest first. Stages in one string are peers, and do not include each other. "." stands for the
# files directly in the folder, which wire the stages together.
STAGES = {
    "agentd": [
        "arch host collector",
        "engine",
        "space",
        "unwind",
        "runtime",
        "spool",
        "batch",
        "waits",
        "serve",
        "session",
        "daemon",
        ".",
    ],
    "client": ["remote", "store", "symbols", "query", "view", "export", "cli", "."],
}
SHARED = ("common", "proto")
INCLUDE = re.compile(r'\s*#\s*include\s*"(.*)"')


def place(path):
    """(part, stage, rank) of a file. The rank is None in a folder that the layout lacks."""
    part, *rest = Path(path).parts
    stage = rest[0] if len(rest) > 1 else "."
    ranks = (rank for rank, peers in enumerate(STAGES.get(part, [])) if stage in peers.split())
    return part, stage, next(ranks, None)


def fault(source, header):
    """Why `source` may not include `header`, or None."""
    part, stage, rank = place(source)
    header_part, header_stage, header_rank = place(header)
    if ".." in Path(header).parts or header_part not in (*SHARED, *STAGES):
        return "name a header by its path from the top"
    if header_part in SHARED:
        return None
    if header_part != part:
        return f"{part}/ may not use {header_part}/"
    if rank is None or header_rank is None:
        return f"add the new stage to {Path(__file__).name}"
    if header_stage != stage and header_rank >= rank:
        return f"{header_stage}/ does not come before {stage}/"
    return None


def faults(source):
    for number, line in enumerate(Path(source).read_text().splitlines(), 1):
        if (include := INCLUDE.match(line)) and (reason := fault(source, include[1])):
            yield f"{source}:{number}: includes {include[1]}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(line for source in sys.argv[1:] for line in faults(source)) or None)
