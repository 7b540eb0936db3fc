"""Tasks, through Intel's ITT library and through sonde.h."""

import os
import shutil
import signal
import subprocess

import pytest
from pytest import approx

from live import TALKING, ask, recording, seconds
from machine import BUILD, CHECKOUT, wait_until

HEADER = CHECKOUT / "agentd" / "collector" / "sonde.h"


@pytest.fixture(scope="session")
def itt_flags(conda):
    prefix = conda("ittapi-static")
    return "-DITT", f"-I{prefix}/include", f"{prefix}/lib/libittnotify.a", "-ldl"


@pytest.fixture
def with_itt(workload, itt_flags):
    return workload("tasks/scenes.c", *itt_flags)


@pytest.fixture
def with_header(workload):
    return workload("tasks/scenes.c")


@pytest.fixture(params=["with_itt", "with_header"])
def scenes(request):
    return request.getfixturevalue(request.param)


def tasks(result, *options):
    return {row["task"]: row for row in result.rows("tasks", *options)}


def counts(result, *options):
    return {name: row["count"] for name, row in tasks(result, *options).items()}


def test_nested_tasks_and_their_filters(sonde, scenes):
    result = sonde.record("--", scenes, "requests", 200)
    found = tasks(result)
    assert counts(result) == {"request": 200, "parse": 200, "store": 200}
    request, store = found["request"], found["store"]
    assert request["total_s"] >= found["parse"]["total_s"] + store["total_s"] + 0.2
    assert 0.002 <= request["median_s"] <= request["p99_s"] <= request["max_s"] >= 0.1
    assert request["running_s"] == approx(0.41, abs=0.08)
    assert store["waiting_s"] > 0.15 and store["running_s"] < 0.05

    inside = result.folded("--task", "request")
    assert seconds(inside, "slow_path") == approx(0.2, abs=0.03)
    assert inside.share("between") == 0 and result.folded().share("between") > 0.15
    assert result.folded("--task", "parse").share("parse") > 0.9
    assert counts(result, "--thread", "the thread that serves") == counts(result)
    assert [mark["text"] for mark in result.summary()["marks"]] == ["serving"]
    early, late = (counts(result, "--time", time)["request"] for time in ("-0.3", "0.3-"))
    assert early > 0 and early + late == 200

    slowest = "--task", "request", "--slowest", "1%"
    assert counts(result, *slowest) == {"request": 2}
    assert result.folded(*slowest).share("slow_path") > 0.9
    extra = sonde.json("report", result.path, *slowest, "--metric", "cpu")["rows"][0]
    assert (extra["function"], extra["usual_s"]) == ("slow_path", 0)
    assert extra["slow_s"] == approx(0.1, abs=0.02)
    assert "slow_path" in sonde("report", result.path, *slowest).stdout
    assert "--view tasks" in sonde("report", result.path, "--task", "none", status=2).stderr
    assert "1%" in sonde("report", result.path, "--slowest", "200%", status=2).stderr


def test_waits_belong_to_the_task_that_they_were_in(sonde, with_header):
    result = sonde.record("--", with_header, "naps", 400)
    everywhere = result.folded("--metric", "wait")
    inside = result.folded("--metric", "wait", "--task", "request")
    assert seconds(inside, "idle") < 0.03 * seconds(everywhere, "idle")
    for name in "fetch", "retry":
        assert seconds(inside, name) == approx(seconds(everywhere, name), rel=0.05)
    rows = sonde.json("report", result.path, "--task", "request", "--slowest", "1%")["rows"]
    [retry] = [row for row in rows if row["function"] == "retry"]
    assert (retry["slow_s"], retry["usual_s"]) == approx((0.1, 0), abs=0.02)


def test_waits_in_short_pauses_do_not_count(sonde, with_header):
    waits = sonde.record("--", with_header, "naps", 400, 1).folded("--metric", "wait")
    assert seconds(waits, "idle") < 0.05 and seconds(waits, "fetch") > 0.25


def test_frames_events_and_overlapped_tasks(sonde, with_itt):
    result = sonde.record("--", with_itt, "itt")
    found = tasks(result)
    assert counts(result) == {"test": 4, "lasting": 5, "point": 5, "one": 1, "two": 1}
    assert (found["test"]["kind"], found["point"]["kind"]) == ("frame", "event")
    assert found["point"]["total_s"] == 0 and found["lasting"]["total_s"] >= 0.01
    assert found["two"]["total_s"] - found["one"]["total_s"] > 0.015
    frames = result.folded("--task", "test")
    assert frames.share("parse") == approx(0.5, abs=0.1) == frames.share("shown")
    assert frames.share("between") == 0


def test_over_ssh(sonde, any_sshd, with_itt):
    result = sonde.record(*any_sshd.arguments, "--", with_itt, "requests", 20)
    assert counts(result)["request"] == 20


def test_with_the_ptrace_engine(user_sonde, scenes):
    result = user_sonde.record("--engine", "ptrace", "--", scenes, "requests", 100)
    assert counts(result)["request"] == 100
    inside = result.folded("--task", "request")
    assert inside.share("slow_path") > 0.2 and inside.share("between") < 0.05


@pytest.mark.parametrize("turns", [0, 4000])
def test_a_flood_is_counted_in_few_bytes(sonde, scenes, turns):
    each = 200_000 if turns else 3_000_000
    result = sonde.record("--", scenes, "flood", each, turns)
    summary = result.summary()
    assert counts(result) == {"tiny": 2 * each} and summary["dropped_tasks"] == 0
    assert summary["stream_bytes"] < 100_000 * (summary["duration_s"] + 1)
    assert summary["agent_peak_rss_bytes"] < 32e6
    if turns:
        inside = result.folded("--task", "tiny")
        assert inside.share("inside") > 0.8 and inside.share("outside") < 0.05


def test_forks_execs_and_a_task_that_never_ends(sonde, scenes):
    result = sonde.record("--", scenes, "family")
    assert counts(result) == {"parent": 1, "child": 10, "brief thread": 30, "never ended": 0}
    assert tasks(result)["never ended"]["unfinished"] == 1
    assert result.folded("--task", "never ended").share("shown") > 0.9


@pytest.mark.parametrize("scene, number", [("signals", 2_000_000), ("threads", 5000)])
def test_what_cannot_be_taken_is_counted(sonde, scenes, scene, number):
    result = sonde.record("--", scenes, scene, number)
    taken = sum(counts(result).values())
    assert taken + result.summary()["dropped_tasks"] == int(result.recording.stdout or number)
    assert taken > number / 3


def test_limits_on_depth_and_names(sonde, scenes):
    result = sonde.record("--", scenes, "limits")
    found = counts(result)
    assert (found.pop("deep"), result.summary()["dropped_tasks"]) == (64, 36)
    assert found.pop('=\\x1b[31m,"odd"') == 1
    assert sum(found.values()) == 6000 and 1900 < found["[other]"] < 2500


def test_scribbled_memory_does_not_harm_the_recording(sonde, with_header):
    result = sonde.record("--", with_header, "scribble", 10)
    assert result.summary()["finished"] and result.summary()["agent_peak_rss_bytes"] < 64e6
    assert tasks(result)


@pytest.mark.parametrize("rounds, nap_us", [(1, 800_000), (1000, 0)])
def test_a_program_pauses_and_resumes(sonde, scenes, rounds, nap_us):
    result = sonde.record("--", scenes, "pauses", rounds, nap_us)
    summary, folded = result.summary(), result.folded()
    assert folded.share("hidden") == 0 and counts(result) == {"shown": rounds}
    assert tasks(result)["shown"]["total_s"] >= 0.4
    assert seconds(folded, "shown") == approx(0.4, abs=0.08)
    assert summary["cpu_s"] == approx(0.4, abs=0.08)
    assert summary["paused_s"] > 0.39 + nap_us / 1e6


def test_a_program_resumes_a_recording_that_began_paused(sonde, scenes):
    folded = sonde.record("--paused", "--", "sh", "-c", f"{scenes} pauses 1").folded()
    assert folded.share("hidden") == 0
    assert seconds(folded.through("main"), "shown") == approx(0.4, abs=0.08)


@pytest.mark.parametrize("prefix", [[], ["unshare", "--pid", "--fork"]], ids=["plain", "namespace"])
def test_attaching_again_and_again(sonde, spawn, with_header, prefix):
    program = spawn(*prefix, with_header, "serve", 60, **TALKING)
    program.stdout.readline()
    ask(program, "")
    for name in "first", "second":
        with recording(sonde, "-p", program.pid, name=name) as live:
            rival = sonde.record("-p", program.pid, "-d", 0.1)
            assert "another recording has them" in rival.recording.stderr
            ask(program, "")
            live.process.send_signal(signal.SIGINT)
            result = live.finish()
        assert counts(result) == {"request": 60, "parse": 60, "store": 60}
        assert result.folded("--task", "request").share("slow_path") > 0.4


def test_a_command_that_enters_a_pid_namespace(sonde, with_itt):
    result = sonde.record("--", "unshare", "--pid", "--fork", with_itt, "requests", 200)
    assert 100 < counts(result)["request"] <= 200
    assert result.folded("--task", "parse").share("parse") > 0.9


def test_an_ordinary_user_attaches_before_the_first_call(user_sonde, account, spawn, with_header):
    script = f"read _; exec {with_header} serve 10"
    program = spawn("sh", "-c", script, user=account, **TALKING)
    with recording(user_sonde, "-p", program.pid) as live:
        ask(program, "")
        live.await_batches(2)
        ask(program, "")
        program.stdin.close()
        assert counts(live.finish())["request"] == 10


def test_the_program_outlives_the_agent(sonde, scenes, public_path):
    script = f"trap '' HUP; {scenes} flood 300000 2000 && {scenes} cost 9 > {public_path}/done"
    with recording(sonde, "--", "sh", "-c", script) as live:
        live.agents()[1].kill()
        wait_until(lambda: (done := public_path / "done").exists() and done.read_text(), "its end")


def test_without_sonde_nothing_happens(spawn, with_header):
    subprocess.run([with_header, "family"], check=True)
    subprocess.run(["prlimit", "--fsize=4096", with_header, "family"], check=True)
    program = spawn(with_header, "serve", 0, env={"SONDE_TASKS": "/dev/null"}, **TALKING)
    program.stdout.readline()
    [area] = set(os.listdir(f"/proc/{program.pid}/fd")) - {"0", "1", "2"}
    assert os.stat(f"/proc/{program.pid}/fd/{area}").st_blocks <= 8


@pytest.mark.parametrize(
    "compiler",
    ["gcc -std=c99", "clang -std=c11", "g++ -xc++ -std=c++11", "musl-gcc -static", "gcc -static"],
)
def test_the_header_with_other_compilers(sonde, public_path, compiler):
    shutil.copy(HEADER, public_path)
    (public_path / "a.c").write_text(
        '#include "sonde.h"\nvoid end(void);\nint main(void) { sonde_task_begin("a"); end(); }\n'
    )
    (public_path / "b.c").write_text('#include "sonde.h"\nvoid end(void) { sonde_task_end(); }\n')
    strict = "-O2 -Wall -Wextra -Wconversion -Wshadow -pedantic -Werror a.c b.c".split()
    subprocess.run([*compiler.split(), *strict], cwd=public_path, check=True)
    assert counts(sonde.record("--", public_path / "a.out")) == {"a": 1}


def test_the_collector_needs_no_library():
    listing = subprocess.check_output(["readelf", "-dV", BUILD / "release" / "collector.so"])
    assert b"NEEDED" not in listing and b"GLIBC" not in listing


def test_the_collector_under_musl(sonde, workload):
    program = workload("tasks/stub.c", cc="musl-gcc")
    assert counts(sonde.record("--", program)) == {"loaded": 2}


@pytest.mark.parametrize("libraries", [["-ldl"], ["-ldl", "-lrt", "-lpthread"]])
def test_the_collector_under_glibc_2_12(sonde, conda, public_path, libraries):
    root = conda("sysroot_linux-64") / "x86_64-conda-linux-gnu" / "sysroot"
    program, source = public_path / "stub", CHECKOUT / "tests/workloads/tasks/stub.c"
    flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", "-no-pie", "-Wl,--no-as-needed"]
    subprocess.run(["gcc", *flags, source, *libraries, "-o", program], check=True)
    loader = [root / "lib64/ld-linux-x86-64.so.2", "--library-path", root / "lib64"]
    assert counts(sonde.record("--", *loader, program)) == {"loaded": 2}
