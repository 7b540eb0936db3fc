"""Scripts, from protobuf's text format. Joining two encoded messages merges them."""

import hashlib
import subprocess
from pathlib import Path

COMMANDS = 31
CONTENT = b"content"


def encode(text):
    command = ["protoc-c", "--encode=pb.Script", "tests/fuzz/script.proto"]
    return subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout


def escaped(data):
    return "".join(f"\\x{byte:02x}" for byte in data)


def steps(holder, parts):
    """Puts each part, but for its columns, in the field `holder` of a step."""
    split = (part.partition("\ncolumns") for part in parts)
    return "".join(f"steps {{ {holder} {{ {a} }} {b}{c} }}\n" for a, b, c in split)


def recording():
    text = Path(__file__).with_name("recording.txtpb").read_text()
    return text.replace("DIGEST", escaped(hashlib.sha256(CONTENT).digest())).split("\n\n")


def link():
    header, first, second, footer = recording()
    hello, chunk = "hello { protocol: 1 }", f'chunk {{ file: 1 zstd: "{escaped(CONTENT)}" }}'
    output = ['data { channel: 1 bytes: "out" }', "credit { bytes: 5 }", "data { channel: 1 }"]
    ending = [second, "progress { samples: 1 }", "drained: true", "exit {}", footer]
    whole = encode(steps("message", [hello, header, first, chunk, *ending]))
    for start in (
        "",
        "max_size: 3000",
        "keep_us: 1",
        "retrieve {}",
        "retrieve { start_unix_ns: 1 }",
        "detach: true",
    ):
        yield whole + encode(f"start {{ {start} }}")
    launch = "start { launch {} linger_us: 9000000 }"
    before = launch + steps("message", [hello, header, first, *output])
    yield encode(before + steps("message", [chunk, "received: 1", *ending]))
    resumed = steps("message", [hello, "resumed: 0", chunk, *ending])
    yield encode(before + "steps { cut: true }" + resumed)
    lookup = 'lookup { events { stem: "inst_retired.any" } vendor: "GenuineIntel" family: 6 }'
    yield encode('start { events: "inst_retired.any" }' + steps("message", [hello, lookup]))
    checked = [hello, "survey {}", header, second.replace("sequence: 1", ""), "failure {}"]
    yield encode("start { check: true count_only: true }" + steps("message", checked))
    orders = ['data { bytes: "in" }', "credit { channel: 1 bytes: 6 }", "resume {}", "signal: 2"]
    yield encode("to_agent: true " + steps("message", [hello, *orders, "received: 4", "data {}"]))


def results():
    stream = steps("entry", recording())
    one = encode(stream)
    two = one + encode("steps { cut: true }" + stream.replace("box", "other"))
    for command in range(COMMANDS):
        yield one + bytes([4 << 3, command])
        yield two + bytes([4 << 3, command, 5 << 3, 2])
    for subject in range(4):
        yield two + encode(f"command: 21 format: {3 * subject}")
    header, first, *_ = recording()
    later = first.replace("end_us: 500000", "end_us: 3000000", 1)
    later = later.replace("batch {", "batch { sequence: 5 begin_us: 2000000 after_gap: true")
    yield encode(steps("entry", [header, first, later]))
    for more in (
        'command: 1 filter { begin_us: 10 end_us: 700000 thread: "main" metric: "wall" }',
        'command: 16 filter { task: "job" slowest: true }',
        'command: 7 format: 4093 filter { module: "[jit]" own_code: true metric: "cycles" }',
        "condensed: true",
        "command: 16 filter { slowest: true }",
        "command: 2 index { word: 24 value: 1 } index { word: 40 }",
    ):
        yield one + encode(more)
