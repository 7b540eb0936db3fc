"""Live hotspots."""

import contextlib
import re
import subprocess
import termios

import pexpect
import pytest

from machine import wait_until

HOT = r"(\d+\.\d)%[^\r\n]*split +hot_a"


@pytest.fixture
def busy(workload, spawn):
    return spawn(workload("split.c"), 60)


def live_results(sonde):
    return [*sonde.directory.glob("sonde-*"), *sonde.cache.glob("sonde/sonde-*")]


@contextlib.contextmanager
def on_terminal(sonde, *arguments):
    """The shell outlives the client, so that the terminal's modes can be read afterwards."""
    words = ["-c", 'trap : INT; "$@"; echo "status $?"; read _', "sh", sonde.program, "top"]
    options = {"env": {**sonde.environment, "TERM": "xterm"}, "encoding": "utf-8"}
    with pexpect.spawn(
        "sh", [*map(str, [*words, *arguments])], dimensions=(12, 90), **options
    ) as child:
        yield child


@pytest.mark.parametrize("key", ["q", "\x03"])
def test_a_terminal_is_redrawn_in_place_and_restored(sonde, sshd, busy, key):
    with on_terminal(sonde, *sshd.arguments, "-p", busy.pid, "--interval", "500ms") as child:
        child.expect(HOT)
        child.expect(r"\x1b\[\?7l(.*?)\x1b\[\?7h\r\x1b\[(\d+)A")
        lines = re.sub(r"\x1b\[\w*[mKJ]|\r", "", child.match[1]).split("\n")
        assert len(lines) == int(child.match[2]) + 1 <= 12 and max(map(len, lines)) <= 90
        assert not termios.tcgetattr(child.child_fd)[3] & termios.ICANON
        child.send(key)
        child.expect("status 0")
        assert re.search(HOT, child.before.rpartition("\x1b[J")[2])
        assert termios.tcgetattr(child.child_fd)[3] & termios.ICANON and child.getecho()
    assert not live_results(sonde) and busy.poll() is None


def test_with_no_terminal_it_prints_tables(sonde, busy):
    run = sonde("top", "-p", busy.pid, "-d", 2, "--interval", "500ms", "--limit", 2)
    shares = re.findall(r"^ *[\d.]+ +" + HOT, run.stdout, re.MULTILINE)
    assert len(shares) > 1 and float(shares[-1]) == pytest.approx(75, abs=8)
    assert "\033" not in run.stdout and run.stderr == ""
    assert not live_results(sonde)


def test_a_launched_command_keeps_its_output_and_status(sonde, workload):
    script = f"{workload('split.c')} 0.3; echo done; exit 3"
    run = sonde("top", "--group-by", "process,function", "--", "sh", "-c", script, status=3)
    assert run.stdout == "done\n" and re.search(r"split +\d+ +split +hot_a", run.stderr)


def test_the_past_is_forgotten_with_its_samples_and_binaries(sonde, workload):
    split = workload("split.c")
    script = f"{workload('phases.c')}; {split} 60"
    options = ["--window", "500ms", "--interval", "500ms"]
    with sonde.start("top", *options, "--", "sh", "-c", script) as top:

        def is_archived(program):
            files = [
                file for result in live_results(sonde) for file in result.glob("result/files/*")
            ]
            with contextlib.suppress(FileNotFoundError):
                return any(file.read_bytes() == program.read_bytes() for file in files)

        wait_until(lambda: is_archived(split), "the second program")
        wait_until(lambda: is_archived(workload("phases.c")) is False, "the first to be dropped")
        journal = live_results(sonde)[0] / "result" / "streams" / "0"
        wait_until(lambda: journal.stat().st_size == 0, "the journal to be emptied")
        top.terminate()
        tables = top.communicate(timeout=30)[1].split("From ")
    assert any("spin" in table for table in tables)
    assert "hot_a" in tables[-1] and " spin\n" not in tables[-1]


def test_it_ends_when_nobody_reads_and_leaves_nothing_when_killed(sonde, busy):
    with sonde.start("top", "-p", busy.pid, "--interval", "500ms") as top:
        assert top.stdout.readline().startswith("From ")
        top.stdout.close()
        assert top.wait(30) == 0
    with sonde.start("top", "-p", busy.pid, stdout=subprocess.DEVNULL) as top:
        wait_until(lambda: live_results(sonde), "the recording to begin")
        top.kill()
        wait_until(lambda: not live_results(sonde), "the result to be removed")


def test_bad_requests_get_one_line(sonde):
    assert "from 500ms to 10m" in sonde("top", "-p", 1, "--window", "0", status=2).stderr
    assert sonde("top", "-p", 2**31 - 1, status=2).stderr.count("\n") == 1
    assert not live_results(sonde)
