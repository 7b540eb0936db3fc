"""The main job: a profile over SSH that is right, and stands alone."""

import os
import shutil
import signal
import subprocess

import pexpect
import pytest
from pytest import approx

from live import TALKING, ask, recording, seconds, tell
from machine import BUILD


def assert_split(folded):
    a, b = seconds(folded, "main", "outer_a", "hot_a"), seconds(folded, "main", "outer_b", "hot_b")
    assert a / (a + b) == approx(0.75, abs=0.03)
    assert a + b > 0.9 * folded.total / 1e6


def test_a_launched_split_survives_deletion_and_a_move(sonde, any_sshd, workload, public_path):
    program = shutil.copy(workload("split.c"), public_path)
    result = sonde.record(*any_sshd.arguments, "--no-finalize", "--", program, 1.5)
    os.remove(program)
    any_sshd.stop()
    moved = sonde.open(shutil.copytree(result.path, sonde.directory / "moved.sonde"))
    shutil.rmtree(result.path)
    shutil.rmtree(sonde.cache)

    assert_split(moved.folded())
    summary = moved.summary()
    assert summary["finished"] and summary["engine"] in ("pmu", "cpu-clock")
    assert summary["cpu_s"] == approx(1.5, abs=0.1)
    assert summary["samples"] == approx(1500, rel=0.2)
    assert summary["complete_stacks"] > 0.99
    assert 0 < summary["agent_peak_rss_bytes"] < 32e6 + 2e6 * (os.cpu_count() - 2)
    assert 0 < summary["stream_bytes"] < 10 * summary["samples"]


def test_an_attach_to_a_deleted_program_leaves_it_running(
    sonde, any_sshd, workload, public_path, spawn
):
    path = shutil.copy(workload("split.c"), public_path)
    program = spawn(path, 60, user=any_sshd.user)
    os.remove(path)
    shutil.copy("/bin/true", path)
    result = sonde.record(*any_sshd.arguments, "-p", program.pid, "-d", "1500ms")
    assert program.poll() is None
    assert_split(result.folded())
    assert result.summary()["duration_s"] == approx(1.5, abs=0.3)
    assert "hot_a" in result.recording.stderr and result.recording.stdout == ""


@pytest.mark.parametrize("route", [[], ["--via", "env -i"]], ids=["local", "via"])
def test_the_other_routes(sonde, workload, route):
    assert_split(sonde.record(*route, "--", workload("split.c"), 1).folded())


def test_threads_forks_and_execs_are_followed(sonde, any_sshd, workload, spawn):
    program = spawn(workload("collect/family.c"), user=any_sshd.user, **TALKING)
    program.stdout.readline()
    with recording(sonde, *any_sshd.arguments, "-p", program.pid) as live:
        tell(program)
        result = live.finish()  # the process's exit is a normal end
    folded = result.folded()
    for function in "in_old_thread in_new_thread in_old_child in_new_child after_exec".split():
        assert seconds(folded, function) == approx(0.2, abs=0.04), function
    assert seconds(result.folded("--thread", "newcomer")) == approx(0.2, abs=0.04)
    assert result.summary()["complete_stacks"] > 0.99


def test_libraries_that_share_an_address_a_name_and_a_build_id(sonde, sshd, workload, spawn):
    program = spawn(workload("collect/host.c"), **TALKING)
    flags = ["-shared", "-fPIC", "-Wl,--build-id=0x0123456789abcdef"]
    libraries = [workload("collect/plugin.c", f"-DNAME=in_{name}", *flags) for name in "ab"]
    with recording(sonde, *sshd.arguments, "-p", program.pid) as live:
        assert ask(program, f"{libraries[0]} 0.3") == ask(program, f"{libraries[1]} 0.1")
        program.stdin.close()
        folded = live.finish().folded()
    assert seconds(folded, "main", "run", "in_a") == approx(0.3, abs=0.04)
    assert seconds(folded, "main", "run", "in_b") == approx(0.1, abs=0.04)


def test_a_file_overwritten_in_place_is_not_taken_for_the_old_one(sonde, workload, tmp_path):
    host, path = workload("collect/host.c"), tmp_path / "plugin.so"
    for name in ("in_a", "in_b"):
        library = workload("collect/plugin.c", f"-DNAME={name}", "-shared", "-fPIC")
        path.write_bytes(library.read_bytes())
        os.utime(path, (1, 1))
        assert sonde.record("--", host, input=f"{path} 0.2").folded().share("run", name) > 0.8


def test_a_deleted_library_is_read_from_memory(sonde, user_sshd, workload, public_path, spawn):
    library = workload("collect/plugin.c", "-DNAME=in_a", "-shared", "-fPIC")
    path = shutil.copy(library, public_path)
    program = spawn(workload("collect/host.c"), user=user_sshd.user, **TALKING)
    ask(program, f"{path} 0")
    os.remove(path)
    tell(program, "- 30")
    folded = sonde.record(*user_sshd.arguments, "-p", program.pid, "-d", 0.5).folded()
    assert folded.share("main", "run", "in_a") > 0.8


def test_a_second_run_fetches_nothing(sonde, sshd, workload):
    command = ["--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=300k"]
    cold, warm = (sonde.record(*sshd.arguments, *command) for _ in range(2))
    assert cold.summary()["file_bytes"] > 1e6
    assert warm.summary()["file_bytes"] < cold.summary()["file_bytes"] / 10
    assert warm.folded().share("vfs_read_[k]") > 0.01


def test_kernel_time_is_shown_where_it_may_not_be_sampled(sonde, user_sshd):
    script = "dd if=/dev/zero of=/dev/null bs=1M count=20k; for i in $(seq 200); do env true; done"
    result = sonde.record(*user_sshd.arguments, "--", "bash", "-c", f"{script}; times")
    times = result.recording.stdout.replace("s", "").split()
    accounted = sum(float(time.partition("m")[2]) for time in times)
    assert result.summary()["cpu_s"] == approx(accounted, rel=0.15)
    folded = result.folded()
    assert seconds(folded, "dd", "[kernel]") > 0.8 * seconds(folded, "dd") > 0.05


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_an_attach_and_keeps_it(sonde, sshd, workload, spawn, number):
    program = spawn(workload("split.c"), 60)
    with recording(sonde, *sshd.arguments, "-p", program.pid) as live:
        live.await_batches()
        os.killpg(live.process.pid, number)
        result = live.finish()
    assert result.summary()["finished"] and "hot_a" in live.stderr
    assert program.poll() is None


def test_a_terminal_shows_progress(sonde, workload, spawn):
    program = spawn(workload("split.c"), 60)
    words = ["record", "-p", str(program.pid)]
    environment = {**sonde.environment, "TERM": "xterm"}
    with pexpect.spawn(str(sonde.program), words, cwd=sonde.directory, env=environment) as client:
        client.expect(r"Recording: [\d.]+ s, \d+ samples")
        client.sendintr()
        client.expect("hot_a")
        client.expect(pexpect.EOF)
    assert client.exitstatus == 0
    assert (sonde.directory / "r000.sonde").is_dir()


def test_the_result_holds_no_stack_environment_or_kernel_address(sonde, sshd):
    script = 'x="$SECRET$SECRET"; i=0; while [ $i -lt 50000 ]; do i=$((i+1)); cd /; done'
    result = sonde.record(*sshd.arguments, "--env", "SECRET=swordfish", "--", "sh", "-c", script)
    with open("/proc/kallsyms") as symbols:
        start = next(line.split()[0] for line in symbols if line.endswith(" _stext\n"))
    for path in result.path.rglob("*"):
        assert path.stat().st_mode & 0o077 == 0
        content = path.read_bytes() if path.is_file() else b""
        assert b"swordfish" not in content
        assert content.startswith(b"\x7fELF") or start[:10].encode() not in content


def test_the_agent_is_small_and_static():
    agent = BUILD / "bin" / "sonde-agentd"
    assert agent.stat().st_size <= 2.5e6
    assert "INTERP" not in subprocess.check_output(["readelf", "-l", agent], text=True)
