"""Detached sessions, flight recordings, their spools, and the agent with no client."""

import contextlib
import os
import shutil
import signal
import stat
import subprocess
import time

import psutil
import pytest
from pytest import approx

from driver import Sonde
from live import TALKING, has_ended, recording, seconds, sessions, spools, tell
from machine import BUILD, wait_until
from stage import fill, small_disk

AGENT = BUILD / "bin" / "sonde-agentd"


@pytest.fixture
def detach(sonde, cleanup):
    """detach(ARGUMENT...) starts the session "s". It returns its agent, if that still runs."""

    def kill(agent):
        family = []
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [agent, *agent.children(recursive=True)]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def start(*arguments, target=()):
        sonde("record", *target, "--detach", "--session", "s", *arguments)
        pid = sessions(sonde, *target)["s"]["agent_pid"]
        with contextlib.suppress(psutil.NoSuchProcess):
            if pid:
                cleanup.callback(kill, agent := psutil.Process(pid))
                return agent

    return start


@pytest.fixture
def busy(spawn, workload):
    return spawn(workload("split.c"), 100)


def fetch(sonde, *arguments, name="fetched.sonde"):
    path = sonde.directory / name
    result = sonde.open(path)
    result.recording = sonde("session", "fetch", "-o", path, *arguments)
    return result


def await_elapsed(sonde, elapsed_s, *target):
    wait_until(lambda: sessions(sonde, *target)["s"]["elapsed_s"] >= elapsed_s, "time to pass")


def await_end(agent):
    wait_until(lambda: not agent or has_ended(agent), "the session to end")


def size_of(directory):
    total = 0
    for path in directory.glob("**/*"):
        with contextlib.suppress(FileNotFoundError):
            total += 0 if path.is_dir() else path.lstat().st_size
    return total


def test_fetching_again_and_from_elsewhere(
    sonde, user_sshd, account, detach, spawn, workload, public_path, tmp_path
):
    binary = shutil.copy(workload("split.c"), public_path)
    program = spawn(binary, 100, user=account)
    target = user_sshd.arguments
    agent = detach("-p", program.pid, target=target)
    server = psutil.Process(user_sshd.process.pid)
    wait_until(lambda: not server.children(), "the logins to end")
    await_elapsed(sonde, 0.5, *target)
    result = fetch(sonde, *target)
    first = result.summary()
    assert first["samples"] and not first["finished"] and "still" in result.recording.stderr
    journal = (result.path / "streams" / "0").read_bytes()

    wait_until(lambda: fetch(sonde, *target).summary()["samples"] > first["samples"], "more")
    program.kill()
    program.wait()
    await_end(agent)
    shutil.copyfile("/bin/true", binary)  # the same inode, with other content
    assert sessions(sonde, *target)["s"]["state"] == "finished"
    assert "earlier session" in sonde("record", *target, "--session", "s", "-a", status=2).stderr

    (tmp_path / "elsewhere").mkdir()
    other = fetch(Sonde(tmp_path / "elsewhere"), *target, "--keep")
    last = fetch(sonde, *target).summary()
    assert last["finished"] and last["samples"] == other.summary()["samples"]
    assert result.folded() == other.folded() and other.folded().share("outer_a", "hot_a") > 0.6
    assert (result.path / "streams" / "0").read_bytes().startswith(journal[:-64])
    assert not spools(user_sshd.tmpdir)
    assert "already has all" in fetch(sonde, *target).recording.stderr


def test_a_second_fetch_sends_only_what_is_new(sonde, detach, spawn, workload):
    program = spawn(workload("collect/maze.c"), 100, 8)
    detach("-p", program.pid)
    wait_until(lambda: fetch(sonde).summary()["samples"] > 200, "samples")
    sonde("session", "pause")
    first = fetch(sonde).summary()
    shutil.rmtree(sonde.cache)
    again = fetch(sonde)
    assert "fetched 0 new samples" in again.recording.stderr
    assert again.summary()["samples"] == first["samples"]
    assert not (sonde.cache / "sonde" / "files").exists() or not os.listdir(
        sonde.cache / "sonde" / "files"
    )


def test_a_fetch_that_was_cut_off_is_completed(sonde, detach, workload):
    await_end(detach("--", workload("split.c"), 0.7))
    result = fetch(sonde, "--keep")
    whole = result.folded()
    os.truncate(result.path / "streams" / "0", (result.path / "streams/0").stat().st_size - 200)
    for part in sonde.cache, result.path / "files":
        shutil.rmtree(part)
    assert fetch(sonde).folded() == whole and result.summary()["finished"]


def test_a_detached_command_leaves_its_output_and_status(sonde, detach):
    await_end(detach("--", "sh", "-c", "cat; seq 400000; echo last >&2; exit 9"))
    result = fetch(sonde)
    output = (result.path / "output").read_text()
    assert output.endswith("399999\n400000\nlast\n") and 500_000 < len(output) < 1_300_000
    assert "status 9" in result.recording.stderr
    assert "cannot run" in sonde("record", "--detach", "--", "no-such", status=127).stderr
    assert not spools(sonde.directory)


@pytest.mark.parametrize("limit", ["1G", "64K"], ids=["copies", "no room for copies"])
def test_a_crashed_session_is_fetched(sonde, detach, workload, spawn, limit):
    agent = detach("-p", spawn(workload("split.c", "-static"), 100).pid, "--max-size", limit)
    wait_until(lambda: fetch(Sonde(sonde.directory), name="peek").summary()["samples"], "samples")
    agent.kill()
    await_end(agent)
    shutil.rmtree(sonde.cache)
    assert sessions(sonde)["s"]["state"] == "interrupted"
    result = fetch(sonde)
    assert result.folded().share("hot_a") > 0.4 and not result.summary()["finished"]
    assert sessions(sonde) == {}


def test_a_deleted_binary_that_did_not_fit_is_held_open(sonde, detach, workload, spawn, tmp_path):
    binary = shutil.copy(workload("split.c", "-static"), tmp_path)
    program = spawn(binary, 100)
    detach("-p", program.pid, "--max-size", "200K")
    os.unlink(binary)
    wait_until(lambda: fetch(sonde).summary()["samples"] > 100, "samples")
    assert fetch(sonde).folded().share("hot_a") > 0.4


def test_the_size_limit_ends_the_sampling(sonde, detach, workload, spawn):
    program = spawn(workload("collect/maze.c"), 100, 8)
    direct = sonde.record("-p", program.pid, "-F", 5000, "--max-size", "128K")
    assert "--max-size" in direct.recording.stderr and direct.summary()["samples"]
    assert size_of(direct.path / "streams") <= 128 << 10
    await_end(detach("-p", program.pid, "-F", 5000, "--max-size", "128K"))
    assert size_of(*spools(sonde.directory)) <= 130 << 10
    sonde("session", "stop", "-o", sonde.directory / "stopped.sonde")
    assert sonde.open(sonde.directory / "stopped.sonde").folded().share("wander") > 0.9


def test_a_spool_never_fills_the_disk(sonde, cleanup, workload, spawn):
    disk = cleanup.enter_context(small_disk("8m"))
    sonde.environment["TMPDIR"] = str(disk)
    sessions(sonde)
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - (520 << 10)))
    program = spawn(workload("collect/maze.c"), 100, 8)
    sonde("record", "--detach", "--session", "s", "-F", 5000, "-p", program.pid)
    wait_until(lambda: not sessions(sonde)["s"]["agent_pid"], "the session to end")
    assert shutil.disk_usage(disk).free > 390 << 10
    assert fetch(sonde, "--keep").folded().share("wander") > 0.9
    (disk / "more").write_bytes(bytes(shutil.disk_usage(disk).free - (300 << 10)))
    assert "nearly full" in sonde("record", "--detach", "-p", program.pid, status=2).stderr
    sonde("session", "remove")
    assert not spools(disk)


@pytest.mark.parametrize("free_kib", [0, 200])
def test_a_window_outlasts_a_disk_that_others_fill(sonde, detach, busy, cleanup, free_kib):
    disk = cleanup.enter_context(small_disk())
    sonde.environment["TMPDIR"] = str(disk)
    detach("--keep-last", 1, "-F", 499, "-p", busy.pid)
    await_elapsed(sonde, 1.5)
    filler = fill(disk)
    os.truncate(filler, filler.stat().st_size - (free_kib << 10))
    await_elapsed(sonde, sessions(sonde)["s"]["elapsed_s"] + 1.5)
    result = fetch(sonde)
    assert result.summary()["duration_s"] > 0.2 and result.folded().share("hot_a") > 0.5
    assert shutil.disk_usage(disk).free >= (free_kib - 32) << 10


def test_a_session_is_not_kept_where_a_logout_removes_it(user_sonde, account, spawn, cleanup):
    lasting = f"/var/tmp/.sonde-{user_sonde.directory.stat().st_uid}"
    cleanup.callback(shutil.rmtree, lasting, ignore_errors=True)
    user_sonde.environment["XDG_RUNTIME_DIR"] = str(user_sonde.directory)
    name = user_sonde("record", "--detach", "-p", spawn("sleep", 100, user=account).pid).stdout
    shutil.rmtree(*user_sonde.directory.glob(".sonde-*"))
    user_sonde("session", "stop", "--session", name.strip(), "-o", "kept.sonde")
    assert user_sonde.open(user_sonde.directory / "kept.sonde").summary()["finished"]


def assert_is_a_window(result, window_s):
    """Of a recording of one busy thread and its sleeping parent, or of the thread alone."""
    summary = result.summary()
    length = summary["duration_s"]
    assert window_s <= length <= 1.5 * window_s and not summary["paused_s"] and summary["finished"]
    threads = result.rows("threads")
    assert summary["cpu_s"] + summary["wait_s"] == approx(length * len(threads), rel=0.1)
    halves = [result.folded("--time", span).total for span in (f"0-{length / 2}", f"{length / 2}-")]
    assert sum(halves) == approx(summary["cpu_s"] * 1e6, rel=0.01) and min(halves) > 0
    assert result.rows("timeline")[-1]["end_s"] == approx(length, abs=0.01)


def test_a_flight_recording_keeps_its_window(sonde, detach, workload):
    detach("--keep-last", 2, "--", "sh", "-c", f"{workload('split.c')} 100; :")
    await_elapsed(sonde, 3.5)
    result = fetch(sonde)
    assert_is_a_window(result, 2)
    first = result.summary()
    assert first["frequency"] == 49
    assert first["start_unix_s"] + first["duration_s"] > time.time() - 30
    await_elapsed(sonde, sessions(sonde)["s"]["elapsed_s"] + 3.5)
    both = fetch(sonde).summary()
    assert 0.5 < both["paused_s"] and 4 <= both["duration_s"] - both["paused_s"] <= 6
    counted_s = 2 * (both["duration_s"] - both["paused_s"])
    assert both["cpu_s"] + both["wait_s"] == approx(counted_s, rel=0.1)
    gap = f"{first['duration_s'] + 0.1}-{first['duration_s'] + both['paused_s'] - 0.3}"
    assert not result.folded("--time", gap, "--metric", "wall")
    assert "had left the target's spool" in sonde("report", result.path).stdout


@pytest.mark.parametrize("engine", ["cpu-clock", "ptrace"])
def test_the_end_of_a_flight_recording_has_no_time_from_before(sonde, workload, engine):
    """What short processes used is known only as a total, and only at the end."""
    burst = f"for i in $(seq 100); do {workload('split.c')} 0.003; done; sleep 2"
    words = ["--keep-last", 1, "--no-waits", "--engine", engine, "--", "sh", "-c", burst]
    assert sonde.record(*words).summary()["cpu_s"] < 0.02


def test_a_flight_recorder_lets_go_of_old_binaries(sonde, detach, workload, tmp_path, spawn):
    shell = spawn("sh", **TALKING)
    detach("--keep-last", 1, "-F", 499, "-p", shell.pid)
    [spool] = spools(sonde.directory)
    program = workload("split.c")

    def kept():
        with contextlib.suppress(FileNotFoundError):
            return program.stat().st_size in [each.stat().st_size for each in spool.glob("files/*")]

    tell(shell, f"{program} 0.1")
    wait_until(kept, "the copy")
    wait_until(lambda: kept() is False, "the copy to go")
    tell(shell, f"{program} 100")
    wait_until(kept, "the copy to be made again")
    assert fetch(sonde).folded().share("hot_a") > 0.4


def test_an_attached_flight_recording_brings_its_window_at_the_end(sonde, sshd, busy):
    result = sonde.record(*sshd.arguments, "--keep-last", 1, "-F", 499, "-d", 2.5, "-p", busy.pid)
    assert_is_a_window(result, 1)
    assert result.folded().share("hot_a") > 0.4
    wait_until(lambda: not spools(sshd.tmpdir), "the spool to go")


def marks(result):
    return [mark["text"] for mark in result.summary()["marks"]]


def test_a_cpu_trigger(sonde, spawn, workload):
    shell = spawn("sh", **TALKING)
    with recording(sonde, "--keep-last", 2, "--trigger", "cpu:5%:500ms", "-p", shell.pid) as live:
        time.sleep(1)
        assert live.process.poll() is None
        tell(shell, f"{workload('split.c')} 100")
        result = live.finish()
    assert marks(result)[0].startswith("trigger: CPU above 5%") and seconds(result.folded(), "main")


def test_a_slow_task_trigger(sonde, detach, workload):
    scenes = workload("tasks/scenes.c")
    command = ["sh", "-c", f"{scenes} requests 20; exec sleep 100"]
    triggers = ["--trigger", "task:1us:store", "--trigger", "task:1h"]
    await_end(detach("--keep-last", 4, *triggers, "--kill", "--", *command))
    result = fetch(sonde)
    [mark] = [text for text in marks(result) if "trigger" in text]
    assert mark.startswith("trigger: task store took") and result.rows("tasks")


def test_an_exit_trigger_fires_at_the_first_exit(sonde, detach, spawn):
    first, second = spawn("sleep", 100), spawn("sleep", 100)
    agent = detach("--keep-last", 1, "--trigger", "exit", "-p", f"{first.pid},{second.pid}")
    time.sleep(0.3)
    first.kill()
    await_end(agent)
    assert marks(fetch(sonde)) == ["trigger: the process exited"]


def test_a_standing_session_is_its_owners(sonde, user_sonde, spawn, busy, public_path):
    directory = public_path / "standing"
    for each in sonde, user_sonde:
        each.environment["SONDE_STANDING_DIRECTORY"] = str(directory)

    def stand():
        agent = spawn(AGENT, "stand", directory, "--session", "s", "--keep-last", 2, "-p", busy.pid)
        wait_until(lambda: sessions(sonde).get("s", {}).get("agent_pid") == agent.pid, "a session")
        wait_until(lambda: fetch(sonde, "--session", "s", name=str(agent.pid)).folded(), "samples")
        return agent

    agent = stand()
    assert stat.S_IMODE((directory / "spool-s").stat().st_mode) == 0o700
    directory.chmod(0o755)
    assert sessions(user_sonde) == {}
    assert "no session" in user_sonde("session", "fetch", "--session", "s", status=2).stderr
    directory.chmod(0o700)
    agent.kill()
    agent.wait()
    agent = stand()
    assert sessions(sonde)["s.previous"]["state"] == "interrupted"
    assert fetch(sonde, "--session", "s.previous").summary()["samples"]
    agent.terminate()
    assert agent.wait(30) == 0 and sessions(sonde)["s"]["state"] == "finished"


def test_the_agent_records_by_itself(sonde, workload, tmp_path):
    binary = shutil.copy(workload("split.c"), tmp_path)
    command = ["sh", "-c", f"{binary} 0.3; rm {binary}; cat; echo err >&2; exit 5"]
    options = {"cwd": tmp_path, "env": sonde.environment, "capture_output": True, "text": True}
    words = [AGENT, "record", "-o", "alone.sonde", "--", *command]
    ran = subprocess.run(words, input="in", **options)
    assert (ran.returncode, ran.stdout, ran.stderr) == (5, "in", "err\n")
    result = sonde.open(tmp_path / "alone.sonde")
    assert result.summary()["finished"] and result.folded().share("outer_a", "hot_a") > 0.5
    assert stat.S_IMODE(result.path.stat().st_mode) == 0o700

    again = subprocess.run(words, **options)
    assert again.returncode == 125 and "never overwritten" in again.stderr
    assert result.summary()["finished"]
    assert (
        subprocess.run([AGENT, "record", "-o", "x", "--", "no-such"], **options).returncode == 127
    )
    assert not (tmp_path / "x").exists()


def test_sigterm_finishes_the_agents_own_result(sonde, spawn, busy, tmp_path):
    agent = spawn(AGENT, "record", "-o", tmp_path / "r", "-p", busy.pid, env=sonde.environment)
    wait_until((tmp_path / "r" / "streams" / "0").exists, "a batch")
    agent.send_signal(signal.SIGTERM)
    assert agent.wait(30) == 0 and busy.poll() is None
    assert sonde.open(tmp_path / "r").summary()["finished"]


@pytest.mark.parametrize(
    "words, advice",
    [
        (["record", "-a", "--detach", "-o", "x"], "session fetch"),
        (["record", "-a", "--keep-last", "10ms"], "at least 500ms"),
        (["record", "-a", "--trigger", "cpu"], "cpu:150%:10s"),
        (["record", "-a", "--trigger", "exit"], "-p"),
        (["record", "-a", "--max-size", "lots"], "100M"),
        (["record", "-a", "--max-size", "10"], "64K"),
        (["session", "fetch"], "no session"),
        (["session", "list", "-o", "x"], "fetch"),
    ],
)
def test_bad_input(sonde, words, advice):
    [line] = sonde(*words, status=2).stderr.splitlines()
    assert advice in line and not list(sonde.directory.glob("*.sonde"))


def test_a_fetch_adds_nothing_to_another_recordings_result(sonde, detach, busy):
    other = sonde.record("--", "true")
    before = (other.path / "streams" / "0").read_bytes()
    detach("-p", busy.pid)
    refusal = sonde("session", "fetch", "--session", "s", "-o", other.path, status=2).stderr
    assert "another recording" in refusal and (other.path / "streams/0").read_bytes() == before
    assert "still running" in sonde("session", "remove", status=2).stderr
