"""Recording with no terminal: --best-effort, and what many recordings share."""

import contextlib
import os
import shutil
import signal
import subprocess

import psutil
import pytest

from machine import wait_until
from sshd import Sshd

SUITE = 'echo ran >>"$0"; cat; echo "$V in $PWD" >&2; exit 7'


@pytest.fixture(params=["local", "via", "ssh"])
def target(request):
    if request.param == "ssh":
        return request.getfixturevalue("sshd").arguments
    return ["--via", "env"] if request.param == "via" else []


@pytest.mark.parametrize(
    "fault",
    [
        [],
        ["-o", "/proc/none/r"],
        ["--agent-path", "/no/agent"],
        ["--agent-path", "/bin/false"],
        ["-e", "no-such-event"],
    ],
    ids=["none", "result", "no-agent", "bad-agent", "engine"],
)
def test_best_effort_runs_the_command_once(sonde, target, fault):
    log = sonde.directory / "it's a log"
    command = ["--cwd", "/usr", "--env", "V=a 'b'", "--", "sh", "-c", SUITE, log]
    run = sonde("record", *target, "--best-effort", *fault, *command, input="fed\n", status=7)
    assert (run.stdout, log.read_text()) == ("fed\n", "ran\n")
    assert "a 'b' in /usr\n" in run.stderr and "\033" not in run.stderr and "\r" not in run.stderr
    assert ("without profiling" in run.stderr) == bool(fault)
    assert (sonde.directory / "r000.sonde").exists() != bool(fault)


@pytest.mark.parametrize("engine", ["cpu-clock", "ptrace"])
def test_best_effort_profiles_as_usual(user_sonde, workload, engine):
    sonde = user_sonde
    result = sonde.record("--best-effort", "--engine", engine, "--", workload("split.c"), 0.3)
    assert result.folded().share("main", "outer_a", "hot_a") > 0.5
    assert result.summary()["cpu_s"] == pytest.approx(0.3, abs=0.05)
    sonde("record", "--best-effort", "--", "/no/such", status=127)
    sonde("record", "--best-effort", "--", "sh", "-c", "kill -SEGV $$", status=139)


def test_best_effort_outlives_the_agent(sonde, target):
    script = "echo $$; until [ -e go ]; do sleep 0.02; done; seq 50000; echo late >&2; exit 7"
    command = ["--best-effort", "--cwd", sonde.directory, "--", "sh", "-c", script]
    with sonde.start("record", "-o", "r", *target, *command) as client:
        keeper = psutil.Process(int(client.stdout.readline())).parent()
        wait_until(lambda: (sonde.directory / "r/streams/0").stat().st_size, "the header")
        keeper.parent().kill()
        (sonde.directory / "go").touch()
        stdout, stderr = client.communicate(timeout=60)
    assert client.returncode == 7, stderr
    assert stdout.split() == [str(i + 1) for i in range(50000)] and "late\n" in stderr
    assert not sonde.open("r").summary()["finished"]
    wait_until(lambda: not keeper.is_running() or keeper.status() == "zombie", "the keeper's end")


def test_best_effort_passes_on_a_closed_pipe(sonde):
    with sonde.start("record", "--via", "env", "--best-effort", "--", "yes") as client:
        client.stdout.readline()
        client.stdout.close()
        assert client.wait(30) == 128 + signal.SIGPIPE


def test_best_effort_with_a_disk_that_fills(sonde, workload):
    command = ["sh", "-c", f"{workload('split.c')} 0.6; exit 7"]
    limited = ["prlimit", "--fsize=2000:unlimited", sonde.program, "record", "--best-effort"]
    via = ["--via", "prlimit --fsize=unlimited"]
    options = {"cwd": sonde.directory, "env": sonde.environment, "stdin": subprocess.DEVNULL}
    run = subprocess.run([*limited, *via, "--", *command], capture_output=True, **options)
    assert run.returncode == 7 and b"make room" in run.stderr


@pytest.mark.parametrize("options", [[], ["--best-effort"]], ids=["strict", "best-effort"])
def test_sigterm_finishes_the_result(sonde, options):
    script = "trap 'echo bye; exit 9' TERM; echo up; while :; do :; done"
    with sonde.start("record", "-o", "r", *options, "--", "sh", "-c", script) as client:
        client.stdout.readline()
        client.send_signal(signal.SIGTERM)
        stdout, stderr = client.communicate(timeout=30)
    assert (client.returncode, stdout) == (9, "bye\n") and "\033" not in stderr
    assert sonde.open("r").summary()["finished"]


def cached_bytes(sonde):
    parts = [sonde.cache / "sonde" / part for part in ("files", "symbols")]
    return sum(path.stat().st_size for part in parts for path in part.glob("*"))


def test_many_recordings_share_a_small_cache_and_a_new_target(sonde, workload):
    small = {"SONDE_CACHE_SIZE": "64K"}
    with Sshd(options={"MaxStartups": 3}) as server, contextlib.ExitStack() as stack:
        command = [*server.arguments, "--", workload("split.c"), 0.1]
        clients = [
            stack.enter_context(sonde.start("record", *command, env=small)) for _ in range(8)
        ]
        for client in clients:
            stderr = client.communicate(timeout=60)[1]
            assert client.returncode == 0, stderr
        assert len(list(server.tmpdir.glob(".sonde-*/agent-*"))) == 1
    for number in range(8):
        assert sonde.open(f"r00{number}.sonde").folded().share("main", "outer_a", "hot_a") > 0.4


def test_the_cache_drops_what_was_used_longest_ago(sonde, workload):
    def record(number):
        program = sonde.directory / f"program{number}"
        if not program.exists():
            program.write_bytes(workload("split.c").read_bytes() + bytes([number]) * 2**23)
            program.chmod(0o755)
        sonde.record("--", program, 0.05, env={"SONDE_CACHE_SIZE": limit})

    def kept():
        files = (sonde.cache / "sonde/files").iterdir()
        return {f.read_bytes()[-1] for f in files if 0 < f.stat().st_size - 2**23 < 2**16}

    limit = "1G"
    for number in 1, 2, 3, 1:
        record(number)
    assert kept() == {1, 2, 3}
    limit = str(before := cached_bytes(sonde) + 2**22)
    record(4)
    assert cached_bytes(sonde) <= before and {1, 4} <= kept() and 2 not in kept()
    shutil.rmtree(sonde.cache)
    wrong = sonde.record("--", "sh", "-c", ":", env={"SONDE_CACHE_SIZE": "lots"})
    assert not cached_bytes(sonde) or "SONDE_CACHE_SIZE: 'lots'" in wrong.recording.stderr


def test_old_agents_are_bounded(sonde):
    directory = sonde.directory / ".sonde-0"
    directory.mkdir(mode=0o700)
    for number in range(9):
        (path := directory / f"agent-{number}").touch()
        os.utime(path, (0, path.stat().st_mtime - 60 * number))
    sonde.record("--", "true")
    names = sorted((path.name for path in directory.glob("agent-*")), key=lambda n: (len(n), n))
    assert names[:-1] == ["agent-0", "agent-1", "agent-2"]
