"""record --hosts. The hosts are aliases of one loopback sshd."""

import os
import re
import select
import shutil
import signal
import socket
import time

import pytest

from machine import wait_until
from sshd import Sshd, free_port


def fleet(sonde, server, names, extra=""):
    """The arguments for those hosts. `extra` is SSH configuration that takes precedence."""
    config, listing = sonde.directory / "fleet_config", sonde.directory / "hosts"
    config.write_text(f"{extra}\nHost *\n{server.client_settings()}")
    listing.write_bytes(names if isinstance(names, bytes) else "\n".join(names).encode())
    return ["--hosts", listing, "--ssh-config", config]


def recorded(result):
    return sorted(host["host"] for host in result.summary()["hosts"])


def test_one_result_by_host_and_one_copy_of_each_binary(sonde, sshd, workload):
    command = ["--", workload("split.c"), 0.2]
    sonde.record(*sshd.arguments, "--", "true")  # puts the agent in place
    shutil.rmtree(sonde.cache, ignore_errors=True)
    alone = sonde.record(*fleet(sonde, sshd, ["a"]), *command).summary()["file_bytes"]
    shutil.rmtree(sonde.cache)
    result = sonde.record(*fleet(sonde, sshd, ["a", "b", "root@c", "d"]), *command)
    summary = result.summary()
    assert recorded(result) == ["a", "b", "d", "root@c"]
    assert summary["finished"] and not summary["failed_hosts"]
    assert 0 < summary["file_bytes"] < 1.7 * alone
    for host in "a", "root@c":
        assert result.folded("--host", host).share("main", "outer_a", "hot_a") > 0.5
    assert len(result.rows("hotspots", "--group-by", "host")) == 4


def test_failed_hosts_are_recorded_and_stop_nothing(sonde, sshd, spawn, cleanup):
    silent = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=64))
    dead = [f"dead{i}" for i in range(20)]
    extra = f"Host dead*\n Port {silent.getsockname()[1]}\n ConnectTimeout 3\n"
    extra += f"Host closed\n Port {free_port()}\n"
    hosts = fleet(sonde, sshd, [*dead, "closed", "good"], extra)
    # One after the other, they would take a minute.
    pid = spawn("sleep", 100).pid
    result = sonde.record(*hosts, "-p", pid, "-d", 0.2, status=1, deadline=40)
    assert recorded(result) == ["good"]
    assert "sonde: closed: cannot reach closed" in result.recording.stderr
    assert "21 of the 22 hosts failed" in result.recording.stderr

    sonde("pack", result.path, "-o", "packed")
    for each in result, sonde.open("packed"):
        failed = {host["host"]: host["reason"] for host in each.summary()["failed_hosts"]}
        assert set(failed) == {*dead, "closed"} and "refused" in failed["closed"]
    assert re.search("Failed +dead0: ", sonde("report", "packed", "--view", "summary").stdout)

    hosts = fleet(sonde, sshd, ["closed"], extra)
    assert not sonde.record(*hosts, "-a", status=2).path.exists()
    sonde.record(*hosts, "-a", "--best-effort")
    sonde.record(*fleet(sonde, sshd, ["good", "closed"], extra), "--", "true", status=125)


@pytest.mark.parametrize("extra", ["", "ConnectionAttempts 2"], ids=["libssh", "openssh"])
def test_an_sshd_that_takes_few_logins_at_once(sonde, extra):
    names = [f"h{i}" for i in range(8)]
    with Sshd(options={"MaxStartups": 2}) as server:
        result = sonde.record(*fleet(sonde, server, names, extra), "--", "true")
        assert "MaxStartups" in server.log.read_text()
    assert recorded(result) == names


def test_output_lines_carry_their_host(sonde, sshd):
    script = "cat; seq 30000; echo warned >&2; printf half; sleep 0.1; printf way; exit 3"
    run = sonde.record(*fleet(sonde, sshd, "ab"), "--", "sh", "-c", script, status=3).recording
    lines = run.stdout.splitlines()
    assert len(lines) == 60002
    for host in "ab":
        own = [line[3:] for line in lines if line.startswith(f"{host}: ")]
        assert own == [*map(str, range(1, 30001)), "halfway"]
        assert f"{host}: warned\n" in run.stderr
        assert f"{host}: the command ended with status 3" in run.stderr
    sonde.record(*fleet(sonde, sshd, "ab"), "--", "/no/such", status=127)


def test_output_waits_for_a_pipe_that_does_not_block(sonde, sshd):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with sonde.start("record", *fleet(sonde, sshd, "a"), "--", "seq", 20000, stdout=writer) as run:
        os.close(writer)
        wait_until(lambda: select.select([reader], [], [], 0)[0], "output")
        time.sleep(0.3)
        with open(reader) as output:
            assert len(output.readlines()) == 20000
        assert run.wait(30) == 0


def test_sigterm_finishes_every_host(sonde, sshd, spawn):
    hosts = fleet(sonde, sshd, "abc")
    with sonde.start("record", "-o", "r", *hosts, "-p", spawn("sleep", 100).pid) as client:
        wait_until((sonde.directory / "r/streams/2").exists, "three streams")
        client.send_signal(signal.SIGTERM)
        assert client.wait(30) == 0
    assert sonde.open("r").summary()["finished"]


def test_detaching_on_every_host(sonde, sshd, spawn):
    what = ["-p", spawn("sleep", 100).pid, "-d", 20, "--detach"]
    assert "--session" in sonde("record", *fleet(sonde, sshd, "a"), *what, status=2).stderr
    sonde("record", *fleet(sonde, sshd, "a"), *what, "--session", "night")
    assert "night" in sonde("session", "list", *sshd.arguments).stdout
    sonde("session", "stop", *sshd.arguments)


SPOILER = """
import glob, os, signal, struct, subprocess, sys, time
shell = subprocess.Popen(["/bin/sh"], stdout=subprocess.PIPE)
def send(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
for line in shell.stdout:
    send(line)
    if line.endswith(b": ready\\n"):
        break
while head := shell.stdout.read(4):
    body = shell.stdout.read(struct.unpack("<I", head)[0])
    if body[0] >> 3 == 14:  # a Chunk
        if not os.path.exists(sys.argv[2]):
            open(sys.argv[2], "w").close()
            time.sleep(1.5)
        while sys.argv[1] == "stalls" and not glob.glob(sys.argv[3] + "/sonde/files/*"):
            time.sleep(0.05)
        if sys.argv[1] == "dies":
            os.kill(os.getppid(), signal.SIGKILL)
            break
        body = body[:-4] + b"lies"
    send(head + body)
"""


@pytest.mark.parametrize("fault", ["lies", "dies", "stalls"])
def test_another_host_sends_what_one_could_not(sonde, public_path, workload, spawn, fault):
    script, sending = public_path / "spoiler.py", public_path / "sending"
    script.write_text(SPOILER)
    spoiling = {"ForceCommand": f"exec /usr/bin/python3 {script} {fault} {sending} {sonde.cache}"}
    waiting = {"ForceCommand": f"until [ -e {sending} ]; do sleep 0.05; done; exec /bin/sh"}
    program = spawn(workload("split.c"), 100)
    with Sshd(options=spoiling) as bad, Sshd(options=waiting) as good:
        hosts = fleet(sonde, good, ["bad", "good"], f"Host bad\n{bad.client_settings()}")
        what = ["-p", program.pid, "-d", 0.5, "--linger", 0]
        result = sonde.record(*hosts, *what, status=int(fault == "dies"))
    assert ("bad: " in result.recording.stderr) and recorded(result) == ["bad", "good"]
    shutil.rmtree(sonde.cache)
    assert result.folded("--host", "good").share("main", "outer_a", "hot_a") > 0.5
    archived = [path.read_bytes() for path in (result.path / "files").iterdir()]
    assert workload("split.c").read_bytes() in archived


TYPED = "# café\n\n  a   # the first\nb\t\n\u00a0root@c\u200b\nA\na\n#d"


@pytest.mark.parametrize(
    "content",
    [
        TYPED.encode(),
        TYPED.replace("\n", "\r\n").encode("utf-8-sig"),
        TYPED.replace("\n", "\r\n").encode("utf-16"),
        TYPED.replace("\n", "\r").encode(),
        "# café\na\nb\nroot@c".encode("cp1252"),
    ],
    ids=["plain", "notepad", "powershell", "cr", "cp1252"],
)
def test_the_list_as_people_save_it(sonde, sshd, content):
    hosts = fleet(sonde, sshd, content, f"Port {free_port()}")
    stderr = sonde("record", *hosts, "-a", status=2).stderr
    assert sorted(re.findall("cannot reach (.*?): ", stderr)) == ["a", "b", "root@c"]


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"a\nb c\n", "line 2: 'b c' is more than a target"),
        (b"a\n\n-oProxyCommand=x\n", "line 3"),
        (b"# nothing\n", "names no host"),
        ("a\n".encode("utf-16-le"), "line 1"),
        (b"".join(b"h%d\n" % i for i in range(1001)), "more than 1000 hosts"),
    ],
    ids=["two", "option", "empty", "nul", "many"],
)
def test_a_bad_list_is_refused_before_any_login(sonde, sshd, content, cause):
    stderr = sonde("record", *fleet(sonde, sshd, content), "-a", status=2).stderr
    assert cause in stderr and stderr.count("\n") == 1
    assert "Accepted" not in sshd.log.read_text()
