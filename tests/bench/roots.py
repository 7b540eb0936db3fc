"""Which of a peer's stacks reach their root.

The peers do not say, and the programs are stripped, so it is judged by address. The outermost frame
must be in a module's entry code, in a function of libc whose unwind table says that it has no
caller (the start of a thread), or in the code with which libc calls main, where perf often stops in
a forked child. A sample with no user frame at all is not held against a peer.
"""

import functools
import gzip
import json
import re
import subprocess
from pathlib import Path

ENTRY_CODE_BYTES = 64
FUNCTION_ALIGNMENT = 16
PERF_FRAME = re.compile(r"\s*([0-9a-f]+) \((.*)\)")


def readelf(*arguments):
    return subprocess.run(["readelf", "-W", *arguments], capture_output=True, text=True).stdout


def libc_roots(libc):
    symbol = re.search(r": (\w+) .* __libc_start_main@", readelf("--dyn-syms", libc))
    start_main = int(symbol[1], 16)
    ranges = []
    for record in readelf("--debug-dump=frames", libc).split("\n\n"):
        if bounds := re.search(r"pc=(\w+)\.\.(\w+)", record):
            start, end = int(bounds[1], 16), int(bounds[2], 16)
            # __libc_start_call_main has no symbol, and comes just before __libc_start_main.
            calls_main = start <= start_main < end + FUNCTION_ALIGNMENT
            if calls_main or re.search(r"DW_CFA_undefined: r\d+ \((rip|x30)\)", record):
                ranges.append(range(start, end))
    return ranges


@functools.cache
def root_ranges(module):
    """As offsets from the module's first byte."""
    headers = readelf("-l", module)
    if not (entry := re.search(r"Entry point (0x\w+)", headers)):
        return []
    start = int(entry[1], 16) - int(re.search(r"LOAD +\w+ (0x\w+)", headers)[1], 16)
    ranges = [range(start, start + ENTRY_CODE_BYTES)]
    return ranges + libc_roots(module) if Path(module).name.startswith("libc.so") else ranges


def whole_share(outermost_frames):
    """`outermost_frames` has a (module, offset) for each sample."""
    verdicts = [
        any(offset in span for span in root_ranges(module))
        for module, offset in outermost_frames
        if not module.startswith("[kernel")
    ]
    return sum(verdicts) / len(verdicts)


def perf_outermost(script):
    """From the output of `perf script -F ip,dso`."""
    for sample in script.split("\n\n"):
        frames = [(module, int(offset, 16)) for offset, module in PERF_FRAME.findall(sample)]
        # perf ends some whole stacks with a frame at -1, which is the undefined return address.
        if frames := [frame for frame in frames if frame[1] != 2**64 - 1]:
            yield frames[-1]


def samply_outermost(path):
    """From a profile in the Firefox Profiler's processed format."""
    profile = json.loads(gzip.decompress(path.read_bytes()))
    for thread in profile["threads"]:
        stacks, frames = thread["stackTable"], thread["frameTable"]
        outermost = []
        for prefix, frame in zip(stacks["prefix"], stacks["frame"]):
            outermost.append(frame if prefix is None else outermost[prefix])
        for stack in thread["samples"]["stack"]:
            if stack is None:
                continue
            frame = outermost[stack]
            resource = thread["funcTable"]["resource"][frames["func"][frame]]
            library = thread["resourceTable"]["lib"][resource] if resource >= 0 else None
            module = "" if library is None else profile["libs"][library]["path"]
            yield module, frames["address"][frame]
