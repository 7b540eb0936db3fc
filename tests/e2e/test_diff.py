"""sonde diff, and record --repeat. The statistics are tested in tests/unit/client/diff_test.c."""

import csv
import json
import signal
import subprocess

import pytest
from pytest import approx

from driver import Sonde
from machine import WORKLOADS, wait_until

SOURCE = WORKLOADS / "diff" / "stages.c"


@pytest.fixture(scope="module")
def client(tmp_path_factory, workload):
    """Holds `old`, and `new`: a renamed rebuild with its lines moved, a slower parse and a nap."""
    sonde = Sonde(tmp_path_factory.mktemp("diff"))
    moved = sonde.directory / "stages.c"
    moved.write_text("\n" * 7 + SOURCE.read_text())
    subprocess.run(
        ["gcc", "-O2", "-g", "-DREBUILT", moved, "-o", moved.with_name("v2")], check=True
    )
    sonde("record", "-o", "old", "--repeat", 5, "--", workload("diff/stages.c"), 100)
    sonde("record", "-o", "new", "--repeat", 5, "--", "./v2", 100, 600, 100)
    return sonde


def by(key, report):
    return {row[key]: row for row in report["rows"]}


def test_a_regression_is_found_across_a_rebuild(client):
    report = client.json("diff", "old", "new")
    assert report["verdict"] == "regressed" and not report["per_second"]
    assert report["base"]["runs"] == report["new"]["runs"] == 5
    assert report["new"]["total_s"] == approx(client.open("new").summary()["cpu_s"] / 5, abs=1e-5)
    assert report["rows"][0]["function"] == "mix"

    rows, whole = by("function", report), by("function", client.open("new").report("hotspots"))
    for name in "mix", "parse", "render":
        assert rows[name]["new_self_s"] == approx(whole[name]["self_s"] / 5, abs=1e-6)
        assert rows[name]["new_total_s"] == approx(whole[name]["total_s"] / 5, abs=1e-6)
    assert rows["parse"]["verdict"] == "regressed" and not rows["parse"]["self_significant"]
    assert rows["render"]["presence"] == "both" and rows["render"]["verdict"] != "regressed"
    assert (rows["store"]["presence"], rows["store_anew"]["presence"]) == ("removed", "added")
    assert rows["usleep"]["wait_change_s"] > 0.09


def test_stripping_is_no_regression(client):
    subprocess.run(["strip", "-o", "v2-bare", "v2"], cwd=client.directory, check=True)
    client("record", "-o", "bare", "--repeat", 3, "--", "./v2-bare", 100, 600, 100)
    for sides in ("new", "bare"), ("bare", "new"):
        report = client.json("diff", *sides, "--fail-above", 40)
        assert [row["presence"] for row in report["rows"] if "v2" in row["module"]] == ["both"]


def test_the_gate(client):
    assert "regressed" in client("diff", "old", "new").stdout
    assert "regressed" in client("diff", "old", "new", "--fail-above", 5, status=1).stderr
    assert "unchanged" in client("diff", "old", "new", "--fail-above", "900%").stdout
    assert "improved" in client("diff", "new", "old", "--fail-above", 40).stdout
    doubtful = client("diff", "old", "old", "--fail-above", 0)
    assert "warning: inconclusive" in doubtful.stderr
    client("diff", "old", "old", "--fail-above", 0, "--strict", status=1)


def test_packs(client):
    client("pack", "old", "-o", "old.tar.zst", "--no-binaries")
    assert (
        client.json("diff", "old.tar.zst", "new")["rows"]
        == client.json("diff", "old", "new")["rows"]
    )
    lines = client.json("annotate", "old.tar.zst", "render")["rows"]
    assert any("the rendering" in row["source"] and row["self_s"] for row in lines)
    client("pack", "old", "-o", "part.tar.zst", "--time", "0.01-0.04")
    assert client.json("diff", "part.tar.zst", "old")["per_second"]


def test_lines_are_followed_when_they_move(client):
    rows = client.json("diff", "old", "new", "--group-by", "line")["rows"]
    hot = [
        row for row in rows if row["function"] in ("mix", "render") and row["presence"] == "both"
    ]
    assert {row["new_line"] - row["base_line"] for row in hot if row["function"] == "mix"} == {7}
    assert rows[0]["function"] == "mix" and rows[0]["self_change_s"] > 0


def test_formats(client):
    table = list(
        csv.DictReader(client("diff", "new", "old", "--format", "csv").stdout.splitlines())
    )
    assert list(table[0]) == list(client.json("diff", "new", "old")["rows"][0])
    assert float(table[0]["self_change_s"]) < 0
    markdown = client("diff", "old", "new", "--format", "markdown").stdout
    assert markdown.startswith("### Sonde: regressed\n") and "\n| `mix` | " in markdown
    text = client("diff", "old", "new", env={"COLUMNS": "80"}).stdout
    assert "Added     store_anew" in text and max(map(len, text.splitlines())) <= 80


def test_the_machine(client):
    rows = by("counter", client.json("diff", "old", "new", "--view", "system"))
    mean = by("counter", client.open("new").report("system"))["memory_available"]["mean"]
    assert rows["memory_available"]["new_mean"] == approx(mean, rel=0.1)
    assert 0 < rows["cpu_user"]["base_mean"] < 110 and rows["cpu_user"]["margin"] > 0


def test_filters_apply_to_both_sides(client):
    for filters in ["--time", "0.01-0.05"], ["--focus", "render"], ["--metric", "wall"]:
        rows = client.open("new").rows("hotspots", *filters)
        report = client.json("diff", "old", "new", *filters)
        assert report["new"]["total_s"] == approx(sum(row["self_s"] for row in rows) / 5, abs=1e-5)
    assert "cannot be compared" in client("diff", "old", "new", "--thread", "v2", status=2).stderr


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["old@50-60", "new"], "the base is empty"),
        (["old", "new@5"], "is not a range"),
        (["old", "absent"], "absent"),
        (["old,old", "new"], "named twice"),
        (["old", "new", "--focus", "absent"], "no cpu samples"),
        (["old", "new", "--group-by", "task"], "no tasks"),
        (["old", "new", "--fail-above", "nan"], "not a percentage"),
        (["old", "new", "--view", "system", "--strict"], "no verdict"),
    ],
)
def test_refusals(client, arguments, words):
    refused = client("diff", *arguments, status=2)
    assert words in refused.stderr and not refused.stdout


def test_two_ranges_of_an_attached_process(sonde, spawn, workload):
    process = spawn(workload("split.c"), 60)
    result = sonde.record("-p", process.pid, "-d", 1.2)
    ranges = f"{result.path}@0-0.3", f"{result.path}@0.3-1.1"
    report = sonde.json("diff", *ranges)
    busy_s = result.report("summary", "--time", "0.3-1.1")["cpu_s"]
    assert report["per_second"] and report["new"]["total_s"] == approx(busy_s / 0.8, abs=1e-5)
    assert "per second, as the windows differ in length" in sonde("diff", *ranges).stdout


def test_rates_engines_and_users_do_not_look_like_changes(sonde, user_sonde, workload):
    program = workload("diff/stages.c")
    slow = user_sonde.record("-F", 250, "--engine", "ptrace", "--no-waits", "--", program, 500)
    fast = sonde.record("-F", 4000, "--", program, 500)
    report = sonde.json("diff", slow.path, fast.path)
    render = by("function", report)["render"]
    assert render["new_self_s"] == approx(render["base_self_s"], rel=0.5)
    assert render["base_wait_s"] is None and report["verdict"] != "regressed"
    assert any("Waits are not compared" in warning for warning in report["warnings"])


def test_unnamed_functions_of_two_builds_are_one(sonde, workload):
    builds = (workload("diff/stages.c", "-s", f"-falign-functions={size}") for size in (16, 1024))
    old, new = (sonde.record("--", program, 100).path for program in builds)
    assert by("function", sonde.json("diff", old, new))["stages+?"]["presence"] == "both"
    assert "stages+?" not in by("function", sonde.json("diff", old, old))
    assert sonde.json("diff", f"{old},{new}", new)["base"]["runs"] == 2


def test_tasks(sonde, workload):
    old, new = (sonde.record("--", workload("tasks/scenes.c"), "requests", n) for n in (20, 100))
    report = sonde.json("diff", old.path, new.path, "--group-by", "task")
    request = by("task", report)["request"]
    assert (request["base_count"], request["new_count"]) == (20, 100)
    assert request["new_total_s"] == approx(by("task", new.report("tasks"))["request"]["total_s"])
    assert report["verdict"] == "regressed"


def runs_in(result):
    return len(list((result.path / "streams").iterdir()))


def test_each_repeat_reads_the_same_input(sonde, sshd, tmp_path):
    (tmp_path / "input").write_text("line\n")
    for target in [], sshd.arguments:
        with open(tmp_path / "input") as file:
            result = sonde.record(*target, "--repeat", 3, "--", "cat", stdin=file)
        assert result.recording.stdout == "line\n" * 3
        assert runs_in(result) == 3 and result.summary()["finished"]


def test_repeats_stop_when_the_command_fails(sonde):
    assert runs_in(sonde.record("--repeat", 2, "--", "false", status=1)) == 2
    once = sonde.record("--repeat", 5, "--", "mkdir", "once", status=1)
    assert runs_in(once) == 2 and "run 2 of 5 ended with status 1" in once.recording.stderr

    (sonde.directory / "gone").write_text('#!/bin/sh\nrm "$0"\n')
    (sonde.directory / "gone").chmod(0o755)
    gone = sonde.record("--repeat", 3, "--", "./gone", status=127)
    assert "run 2 of 3" in gone.recording.stderr and gone.summary()["finished"]
    assert "add -d" in sonde("record", "--repeat", 2, "-p", 1, status=2).stderr


def test_an_interrupted_repeat_is_left_out(sonde, workload):
    script = (
        f"[ -e ran ] && touch again && exec sleep 60; touch ran; {workload('diff/stages.c')} 50"
    )
    with sonde.start("record", "-o", "r", "--repeat", 9, "--", "sh", "-c", script) as recording:
        wait_until((sonde.directory / "again").exists, "the second run")
        recording.send_signal(signal.SIGINT)
        assert "stopped in run 2 of 9" in recording.communicate(timeout=30)[1]
    report = json.loads(sonde("diff", "r", "r", "--format", "json").stdout)
    assert report["base"]["runs"] == 1 and "cut short" in report["warnings"][0]
