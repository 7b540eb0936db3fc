"""Reads each export with the tool that it is for, into weights by stack.

A stack is a tuple of function names from the outermost, without its process. Times are in seconds.
"""

import collections
import contextlib
import csv
import json
import os
import re
import subprocess
import tempfile
import xml.etree.ElementTree as ElementTree

from driver import Folded
from machine import wait_until

SVG = "{http://www.w3.org/2000/svg}"


def added_up(pairs):
    stacks = collections.Counter()
    for stack, weight in pairs:
        stacks[tuple(stack)] += weight
    return +stacks


def by_leaf(stacks):
    return added_up((stack[-1:], weight) for stack, weight in stacks.items())


def plain(frame):
    return re.sub(r"_\[[ikj]\]$", "", frame)


def folded(path, scale=1e-6):
    stacks = Folded.parse(path.read_text())
    return added_up((map(plain, stack[1:]), weight * scale) for stack, weight in stacks.items())


def rows(table):
    stacks = {0: ()}
    for row in table:
        stacks[int(row["id"])] = (*stacks[int(row["parent"])], row["function"])
    weights = (float(row.get("self_s", row.get("self"))) for row in table)
    return added_up(zip(list(stacks.values())[1:], weights))


def csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def pprof_text(path, *options):
    """The go command will not start without a place for its cache."""
    environment = {**os.environ, "HOME": str(path.parent)}
    command = ["go", "tool", "pprof", *options, path]
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stdout


def pprof(path, *options, scale=1e-9):
    """From the -raw listing: the samples with their location ids, and then the locations."""
    text = pprof_text(path, "-raw", *options).split("Samples:\n")[1]
    samples, locations = text.split("\nMappings")[0].split("\nLocations\n")
    units = samples.split("\n")[0].split()
    column = next(at for at, unit in enumerate(units) if unit.endswith("[dflt]"))
    names = {}
    for line in locations.splitlines():
        number, name = re.match(r" *(?:(\d+): 0x\w+ (?:M=\d+ )?)?(.*) \S*:\d+ s=", line).groups()
        chain = names.setdefault(number, []) if number else next(reversed(names.values()))
        chain.append(name)
    return added_up(
        (
            reversed([name for number in numbers.split() for name in names[number]]),
            int(values.split()[column]) * scale,
        )
        for values, numbers in re.findall(r"^([ \d]+): ([ \d]*)$", samples, re.M)
    )


@contextlib.contextmanager
def firefox_profiler(node, package, path):
    """Yields a function that runs a command of profiler-cli on the file, and parses the answer."""
    with tempfile.TemporaryDirectory() as sessions:
        environment = {"PROFILER_CLI_SESSION_DIR": sessions, "HOME": sessions}

        def run(*words):
            command = [node, package / "dist" / "profiler-cli.js", *words, "--session", "test"]
            return subprocess.run(command, env=environment, capture_output=True, text=True)

        def ask(*words):
            answer = run(*words, "--json")
            assert answer.returncode == 0, answer.stdout + answer.stderr
            return json.loads(answer.stdout)

        try:
            # It gives its daemon half a second, and on a busy machine that is still starting.
            loading = run("load", path)
            assert loading.returncode == 0 or "still starting" in loading.stderr, loading.stderr
            wait_until(lambda: run("thread", "list").returncode == 0, "the profile to load")
            yield ask
        finally:
            run("stop")


def firefox(path, scale=1e-3):
    """By the format's own description, for what is too slow to ask of profiler-cli."""
    profile = json.loads(path.read_text())
    shared, stacks = profile["shared"], []
    for frame, prefix in zip(shared["stackTable"]["frame"], shared["stackTable"]["prefix"]):
        name = shared["funcTable"]["name"][shared["frameTable"]["func"][frame]]
        stacks.append((*(() if prefix is None else stacks[prefix]), shared["stringArray"][name]))
    return added_up(
        (stacks[stack], weight * scale)
        for thread in profile["threads"]
        for stack, weight in zip(thread["samples"]["stack"], thread["samples"]["weight"])
    )


def walk_slices(events):
    """(stack, length) for events of (time, the name that begins or None for an end)."""
    stack, before = [], 0
    for time, name in events:
        assert time >= before
        if stack:
            yield tuple(stack), time - before
        stack.append(name) if name is not None else stack.pop()
        before = time
    assert not stack


def trace(path):
    threads = collections.defaultdict(list)
    for event in json.loads(path.read_text())["traceEvents"]:
        if event["ph"] in "BE":
            name = event["name"] if event["ph"] == "B" else None
            threads[event["pid"], event["tid"]].append((event["ts"] / 1e6, name))
    return added_up(pair for events in threads.values() for pair in walk_slices(events))


SAVE_FROM_SPEEDSCOPE = """
const done = arguments[0];
URL.createObjectURL = (blob) => (clearInterval(timer), blob.text().then(done), "javascript:");
const press = () => dispatchEvent(new KeyboardEvent("keydown", {key: "s", ctrlKey: true}));
const timer = setInterval(press, 50);
"""


def speedscope(browser, package, path):
    """Opens the file as its command does, and has it save what it read. Weights are as it gives."""
    loader = path.with_name(f"{path.name}.js")
    content = subprocess.check_output(["base64", "-w0", path], text=True)
    loader.write_text(f"speedscope.loadFileFromBase64({json.dumps(path.name)}, '{content}')")
    page = package / "dist" / "release" / "index.html"
    browser.open(page, f"localProfilePath={loader}", size=(320, 200))  # it draws with no GPU
    saved = json.loads(browser.driver.execute_async_script(SAVE_FROM_SPEEDSCOPE))
    names = [frame["name"] for frame in saved["shared"]["frames"]]
    return added_up(
        pair
        for profile in saved["profiles"]
        for pair in walk_slices(
            (event["at"], names[event["frame"]] if event["type"] == "O" else None)
            for event in profile["events"]
        )
    )


def svg_boxes(path):
    """(name, weight, left, right, top) for each frame."""
    for group in ElementTree.parse(path).iter(f"{SVG}g"):
        title, box = group.find(f"{SVG}title").text, group.find(f"{SVG}rect").attrib
        name, weight = re.match(r"(.*) \(([\d.]+)(?: s)?, [\d.]+%\)", title).groups()
        left = float(box["x"])
        yield name, float(weight), left, left + float(box["width"]), float(box["y"])
