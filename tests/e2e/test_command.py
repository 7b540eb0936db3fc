"""A launched command behaves as it would without Sonde."""

import os
import signal
import subprocess

import pexpect
import psutil
import pytest
from pytest import approx

from live import has_ended, recording
from machine import wait_until


@pytest.fixture(params=["ssh", "local"])
def route(request):
    return request.getfixturevalue("sshd").arguments if request.param == "ssh" else []


def run(sonde, route, script, *options, **keywords):
    return sonde.record(*route, "-q", *options, "--", "sh", "-c", script, **keywords).recording


def test_arguments_directory_and_environment_arrive_unchanged(sonde, route, tmp_path):
    words = ["a b", "'\"", "$HOME `id` !x", "", "two\nlines", "-d", "--", "é"]
    place = tmp_path / "a $place"
    place.mkdir()
    command = ["sh", "-c", 'printf "%s\\0" "$(pwd -P)" "$V" "$@"', "sh", *words]
    output = sonde.record(*route, "--cwd", place, "--env", "V=x= $y", "--", *command).recording
    assert output.stdout.split("\0")[:-1] == [str(place), "x= $y", *words]


def test_streams_carry_any_bytes_and_stay_apart(sonde, route):
    data = os.urandom(3_000_000)
    output = run(sonde, route, "cat; echo trouble >&2", input=data, text=False)
    assert (output.stdout, output.stderr) == (data, b"trouble\n")


def test_merged_streams_keep_their_order(sonde, route, tmp_path):
    with open(tmp_path / "log", "w") as log:
        script = "for i in $(seq 1 2 400); do echo $i; echo $((i+1)) >&2; done"
        run(sonde, route, script, stdout=log, stderr=subprocess.STDOUT)
    assert (tmp_path / "log").read_text().split() == [str(n) for n in range(1, 401)]


def test_it_gets_no_extra_descriptor_and_no_ignored_signal(sonde, route):
    output = run(sonde, route, "ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/self/status")
    *descriptors, _, blocked, _, ignored = output.stdout.split()
    assert descriptors == ["0", "1", "2"]
    assert (int(blocked, 16) | int(ignored, 16)) % 2**31 == 0  # glibc has its own above those


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -KILL $$", 137)])
def test_the_status_is_the_commands(sonde, route, script, status):
    assert run(sonde, route, script, status=None).returncode == status


def test_a_closed_output_breaks_its_pipe(sonde, route):
    with sonde.start("record", *route, "-q", "--", "yes") as client:
        assert client.stdout.readline() == "y\n"
        client.stdout.close()
        assert client.wait(30) == 128 + signal.SIGPIPE


def test_an_unread_output_holds_up_no_samples(sonde, sshd, workload):
    script = f"head -c 9000000 /dev/zero & {workload('split.c')} 1; wait"
    with recording(sonde, *sshd.arguments, "--", "sh", "-c", script) as live:
        live.await_batches(4)
        assert live.finish().folded().share("hot_a") > 0.5
    assert len(live.stdout) == 9000000


def test_a_daemon_left_behind_is_not_waited_for(sonde, sshd):
    done = sonde.record(*sshd.arguments, "--", "sh", "-c", "sleep 100 & echo $!").recording
    daemon = psutil.Process(int(done.stdout))
    assert f"attach with -p {daemon.pid}" in done.stderr
    assert not has_ended(daemon)
    daemon.kill()


def test_after_the_duration_it_runs_on_unless_killed(sonde, route):
    result = sonde.record(*route, "-d", "200ms", "--", "sh", "-c", "sleep 1.2; echo done")
    assert result.recording.stdout == "done\n"
    assert result.summary()["duration_s"] == approx(0.2, abs=0.2)
    killed = run(sonde, route, "sleep 100", "-d", "200ms", "--kill", status=None)
    assert killed.returncode == 128 + signal.SIGTERM


def test_ctrl_c_reaches_it_and_a_second_leaves(sonde, route):
    script = "trap 'echo caught' INT; echo $$; while :; do sleep 0.05; done"
    with recording(sonde, *route, "--", "sh", "-c", script) as live:
        command = psutil.Process(int(live.process.stdout.readline()))
        os.killpg(live.process.pid, signal.SIGINT)
        assert live.process.stdout.readline() == "caught\n"
        os.killpg(live.process.pid, signal.SIGINT)
        result = live.finish(130)
    wait_until(lambda: has_ended(command), "the command to be hung up on")
    assert result.summary()["engine"]


def test_it_has_a_terminal_if_the_client_has(sonde, route):
    script = 'test -t 0 -a -t 1 -a -t 2 && stty size; read -r x </dev/tty; echo "<$x>"; sleep 100'
    words = ["record", *route, "--", "sh", "-c", script]
    options = {"cwd": sonde.directory, "env": sonde.environment, "dimensions": (33, 111)}
    with pexpect.spawn(str(sonde.program), words, **options) as client:
        client.expect_exact("33 111\r\n")
        client.sendline("typed")
        client.expect_exact("<typed>\r\n")
        client.sendintr()
        client.expect(pexpect.EOF)
        assert client.getecho()
    assert client.exitstatus == 130


def test_the_agent_goes_by_its_name(sonde):
    result = sonde.record("--", "sh", "-c", "cat /proc/$PPID/comm")
    assert result.recording.stdout == "sonde-agentd\n"
