"""Names a binary's addresses without running it, and reads what binutils says of it."""

import collections
import random
import re
import subprocess
import tempfile
from pathlib import Path

from machine import BUILD, WORKLOADS

SOURCES = WORKLOADS / "names"
Frame = collections.namedtuple("Frame", "function file line")
Naming = collections.namedtuple("Naming", "symbols origin advice notices chains")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def symbolize(binary, addresses, *search_dirs, cache=None):
    """`chains` has the Frames of each address, innermost first. The cache is empty by default."""
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            [BUILD / "sanitized" / "symbolize", Path(scratch, "result"), binary, *search_dirs],
            input="".join(f"{address:x}\n" for address in addresses),
            env={"XDG_CACHE_HOME": str(cache or scratch)},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
        )
    assert done.returncode == 0, done.stderr
    module, *groups = done.stdout.rstrip("\n").split("\n\n")
    chains = [[Frame(*line.split("\t", 2)) for line in group.split("\n")] for group in groups]
    return Naming(*module.split("\t"), done.stderr, chains)


def functions(naming):
    return {frame.function for chain in naming.chains for frame in chain}


def section(binary, name):
    """Its addresses."""
    found = re.search(rf" {re.escape(name)} +\w+ +(\w+) \w+ (\w+)", run("readelf", "-SW", binary))
    return range(int(found[1], 16), int(found[1], 16) + int(found[2], 16)) if found else range(0)


def text_sample(binary, count):
    text = section(binary, ".text")
    return sorted(random.Random(1).sample(text, min(count, len(text))))


def symbol_table(binary):
    """The addresses of each function that has a size."""
    lines = re.findall(r"^(\w+) (\w+) [tTwWi] (\S+)", run("nm", "-S", binary), re.MULTILINE)
    return {name: range(int(at, 16), int(at, 16) + int(size, 16)) for at, size, name in lines}


def build_id_path(binary):
    digits = re.search(r"Build ID: (\w+)", run("readelf", "-n", binary))[1]
    return Path(".build-id", digits[:2], digits[2:] + ".debug")


def build_go(directory, *flags, go="go", **environment):
    program = directory / "chain"
    variables = [f"{name}={value}" for name, value in environment.items()]
    run("env", *variables, go, "build", *flags, "-o", program, SOURCES / "chain.go")
    return program
