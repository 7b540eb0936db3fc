"""sonde annotate."""

import csv
import os
import re
import shutil
import subprocess
import sys
import time

import pytest
from pytest import approx

from driver import Sonde
from machine import WORKLOADS

SOURCE = WORKLOADS / "diff" / "stages.c"


@pytest.fixture(scope="module")
def stages(tmp_path_factory, workload):
    sonde = Sonde(tmp_path_factory.mktemp("annotate"))
    return sonde.record("-e", "page-faults", "--", workload("diff/stages.c"), 400, 0, 100)


def rows(result, function, *options):
    return result.sonde.json("annotate", result.path, function, *options)["rows"]


def one(found, key, words):
    (row,) = [row for row in found if words in row[key]]
    return row


def record_copy(sonde, *flags, cc="gcc", text=None):
    """Builds and records a copy of the source, src/stages.c."""
    source = sonde.directory / "src" / "stages.c"
    source.parent.mkdir(exist_ok=True)
    source.write_bytes(text or SOURCE.read_bytes())
    subprocess.run([cc, "-O2", "-w", *flags, source, "-o", sonde.directory / "stages"], check=True)
    return sonde.record("--", sonde.directory / "stages", 100), source


def test_lines_and_instructions_add_up_to_the_report(stages):
    render = one(stages.rows(), "function", "render")
    code, lines = rows(stages, "render"), rows(stages, "render", "--view", "source")
    for found in code, lines:
        assert sum(row["self_s"] for row in found) == approx(render["self_s"])
        assert not any(row["source_doubt"] for row in found)
    assert one(lines, "source", "the rendering")["self_s"] > 0.4 * render["self_s"]

    program = stages.recording.args[-4]
    dump = subprocess.check_output(["objdump", "-w", "--disassemble=render", program], text=True)
    addresses = ["0x" + address for address in re.findall(r"^ +(\w+):", dump, re.MULTILINE)]
    assert [row["address"] for row in code] == addresses

    table = stages.sonde("annotate", stages.path, "render", "--format", "csv").stdout
    assert list(next(csv.DictReader(table.splitlines()))) == list(code[0])


def test_calls_have_their_targets_and_their_time(stages):
    code = rows(stages, "handle")
    call = one(code, "target", "parse")
    assert call["total_s"] == approx(one(stages.rows(), "function", "parse")["total_s"])
    assert "the call of parse" in call["source"] and call["self_s"] == 0
    assert one(code, "target", "usleep@plt")["wait_s"] > 0.09
    assert "sink" in [row["target"] for row in code]
    waits = rows(stages, "handle", "--metric", "wait", "--view", "source")
    assert one(waits, "source", "the nap")["total_s"] > 0.09


def test_inlined_code_is_marked_and_can_be_asked_for(stages):
    lines = rows(stages, "parse", "--view", "source")
    inlined = sum(row["self_s"] for row in lines if row["inlined"] == "mix")
    assert one(lines, "source", "the call of mix")["total_s"] >= inlined * 0.999 > 0
    assert "[mix, inlined at line" in stages.sonde("annotate", stages.path, "parse").stdout

    copies = rows(stages, "mix")
    assert {row["inlined_into"] for row in copies} == {"parse", "store"}
    whole = one(stages.rows(), "function", "mix")["self_s"]
    assert sum(row["self_s"] for row in copies) == approx(whole)
    focused = rows(stages, "mix", "--focus", "^store$")
    assert {row["inlined_into"] for row in focused if row["self_s"]} == {"store"}


def test_events_are_placed_by_instruction(sonde, workload):
    program = workload("diff/toucher.c")
    result = sonde.record("-e", "page-faults", "--period", 100, "--", program, 40000)
    worst = max(rows(result, "touch"), key=lambda row: row["page-faults"])
    faults = one(result.rows("hotspots", "--metric", "page-faults"), "function", "touch")["total"]
    assert worst["page-faults"] == approx(faults, abs=200) and "the store" in worst["source"]
    assert "page-faults" in sonde("annotate", result.path, "touch").stdout


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["never_called"], "never sampled"),
        (["rendre"], "the nearest is render"),
        (["render", "--time", "500-"], "not within these filters"),
        (["render", "--source-dir", "absent"], "is not a directory"),
        (["render", "--source-map", "/a"], "has no '='"),
    ],
)
def test_refusals(stages, arguments, words):
    assert words in stages.sonde("annotate", stages.path, *arguments, status=2).stderr


def test_a_source_that_moved_or_changed(sonde):
    result, source = record_copy(sonde, "-g")
    shutil.move(source.parent, sonde.directory / "moved")
    source.parent.mkdir()
    os.mkfifo(source)
    bare = rows(result, "render")
    assert all(row["instruction"] and row["line"] and not row["source"] for row in bare)
    assert "--source-dir" in bare[0]["source_doubt"]

    for option in ["--source-dir", "moved"], ["--source-map", f"{source.parent}=moved"]:
        found = rows(result, "render", "--view", "source", *option)
        assert not one(found, "source", "the rendering")["source_doubt"]
    os.utime(sonde.directory / "moved" / "stages.c", (0, time.time() + 5))
    text = sonde("annotate", result.path, "render", "--source-dir", "moved").stdout
    assert "may not be the file that was compiled: it is newer" in text


def test_the_compilers_checksum_settles_it(sonde):
    result, source = record_copy(sonde, "-gdwarf-5", cc="clang")
    os.utime(source, (0, time.time() + 5))
    assert not rows(result, "main")[0]["source_doubt"]
    source.write_text(SOURCE.read_text().replace("+ 3", "+ 4"))
    os.utime(source, (0, 1))
    assert "checksum" in rows(result, "main")[0]["source_doubt"]


def test_odd_sources_show_right_and_stay_text(sonde):
    odd = SOURCE.read_bytes().replace(b"the rendering", b"caf\xe9 \033[2J").replace(b"    ", b"\t")
    result, _ = record_copy(sonde, "-g", text=b"\xef\xbb\xbf" + odd.replace(b"\n", b"\r\n"))
    text = sonde("annotate", result.path, "render", "--view", "source", text=False).stdout.decode()
    assert re.search(r"\d {18}value = .* café \\x1b\[2J \*/\n", text) and "may not" not in text
    narrow = sonde("annotate", result.path, "render", env={"COLUMNS": "60"}).stdout
    assert max(len(line) for line in narrow.splitlines() if "/src/" not in line) == 60


def test_assembly_with_no_debug_data_or_names(sonde):
    result, _ = record_copy(sonde, "-s", "-fno-plt")
    hottest = result.rows()[0]
    assert hottest["function"].startswith("stages+0x")
    code = rows(result, hottest["function"])
    assert sum(row["self_s"] for row in code) == approx(hottest["self_s"])
    callers = [row["function"] for row in result.rows() if row["module"] == "stages"]
    assert "strtol@got" in {row["target"] for name in callers for row in rows(result, name)}


def test_interpreted_code_has_lines_alone(sonde):
    result = sonde.record("--", sys.executable, WORKLOADS / "python" / "turns.py", 0.5)
    lines = rows(result, "spin")
    assert one(lines, "source", "line: sum")["total_s"] > 0
    assert not any(row["instruction"] or row["source_doubt"] for row in lines)
    assert "No assembly: it was interpreted" in sonde("annotate", result.path, "spin").stdout
    sonde("annotate", result.path, "spin", "--view", "assembly", status=2)


def test_side_by_side(stages, workload):
    new = stages.sonde.record("--repeat", 2, "--", workload("diff/stages.c", "-DREBUILT"), 100)
    code = rows(new, "parse", "--base", stages.path)
    added = [row["source"].strip() for row in code if row["code"] == "added"]
    assert added and set(added) == {"sink += 12345;"}
    assert all(row["base_address"] for row in code if row["code"] != "added")
    per_run = one(new.rows(), "function", "parse")["total_s"] / 2
    assert sum(row["total_s"] for row in code) == approx(per_run)
    assert sum(row["base_total_s"] or 0 for row in code) > 2 * per_run

    text = new.sonde("annotate", new.path, "store_anew", "--base", stages.path).stdout
    assert "Base: nothing: there is no function 'store_anew'" in text
