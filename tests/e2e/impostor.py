"""An agent that says what a test tells it to, and an encoder for any message of the protocol.

    arguments = impostor(directory, say(header=pb.Header(engine="x")) + say(drained=True))

Run as a program, it is that agent. It plays one script on each link, and then answers a Fetch from
`files` and `finish` with a footer, until the client goes or the script has said HANG_UP.
"""

import functools
import pickle
import re
import sys
from pathlib import Path

HANG_UP = b"\0\0\0\0 and hang up"
FETCH, FINISH = 7, 11


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode_field(kind, number, value):
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes):  # for a repeated number, its packed form
        return varint(number << 3 | 2) + varint(len(value)) + value
    if isinstance(value, list):
        return b"".join(encode_field(kind, number, each) for each in value)
    if kind == "fixed64":
        return varint(number << 3 | 1) + value.to_bytes(8, "little")
    return varint(number << 3) + varint(value << 1 ^ value >> 63 if kind[:4] == "sint" else value)


class Schema:
    """pb.NAME(FIELD=VALUE, ...) is that message of proto/, encoded."""

    @functools.cache
    def __getattr__(self, name):
        text = "".join(path.read_text() for path in Path(__file__).parents[2].glob("proto/*"))
        body = re.search(rf"^message {name} {{(.*?)^}}", text, re.M | re.S)[1]
        fields = {f: (kind, int(n)) for kind, f, n in re.findall(r"(\w+) (\w+) = (\d+);", body)}
        return lambda **values: b"".join(encode_field(*fields[f], v) for f, v in values.items())


pb = Schema()


def framed(message):
    return len(message).to_bytes(4, "little") + message


def say(**kind):
    return framed(pb.Message(**kind))


def zstd(plain, zeroes=0):
    """A frame with the window of a segment: `plain` as it is, and that many runs of 128 KiB."""
    pieces = [plain[at : at + (1 << 17)] for at in range(0, len(plain), 1 << 17)]
    blocks = [(len(piece) << 3).to_bytes(3, "little") + piece for piece in pieces]
    blocks += [(1 << 20 | 2).to_bytes(3, "little") + b"\0"] * zeroes
    return b"\x28\xb5\x2f\xfd\0\x40" + b"".join(blocks) + b"\1\0\0"


def impostor(directory, *scripts, files=None):
    """The client's arguments for reaching it. `files` has contents by number."""
    (directory / "scripts").write_bytes(pickle.dumps((list(scripts), files or {})))
    program = directory / "impostor"
    program.write_text(f"#!/bin/sh\nexec {sys.executable} {__file__} {directory}/scripts\n")
    program.chmod(0o700)
    return ["--via", "env", "--agent-path", program]


def decode(message):
    """Its fields by number. They must be varints or bytes."""
    rest, fields = iter(message), {}

    def number(first):
        return first if first < 128 else first & 127 | number(next(rest)) << 7

    for first in rest:
        tag, value = number(first), number(next(rest))
        fields[tag >> 3] = bytes(next(rest) for _ in range(value)) if tag & 7 else value
    return fields


def play(path, source, sink):
    scripts, files = pickle.loads(path.read_bytes())
    path.write_bytes(pickle.dumps((scripts[1:] or scripts, files)))
    sink.write(say(hello=pb.Hello(protocol=1)) + scripts[0].removesuffix(HANG_UP))
    while not sink.flush() and not scripts[0].endswith(HANG_UP) and (size := source.read(4)):
        message = decode(source.read(int.from_bytes(size, "little")))
        if FETCH in message:
            file, offset, size = (decode(message[FETCH]).get(field, 0) for field in (1, 2, 3))
            content = files[file][offset : offset + size] if file in files else bytes(size)
            sink.write(say(chunk=pb.Chunk(file=file, zstd=zstd(content))))
        elif FINISH in message:
            sink.write(say(footer=b""))


if __name__ == "__main__":
    play(Path(sys.argv[1]), sys.stdin.buffer, sys.stdout.buffer)
