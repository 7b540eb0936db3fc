"""A link that drops: the agent spools, the client comes back, and nothing is lost or doubled."""

import hashlib
import os
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from dialogue import dialogue
from live import TALKING, ask, has_ended, recording, sessions, spools
from machine import wait_until
from sshd import Sshd, temporary_account
from wan import Wan


@pytest.fixture
def wan(sshd, cleanup):
    return cleanup.enter_context(Wan(sshd))


@pytest.fixture
def direct(sshd):
    """Options that show a local client the sessions that came through `sshd`."""
    return {"env": {"TMPDIR": str(sshd.tmpdir)}}


def await_spool(sshd, size=1):
    def spooled():
        return sum(piece.stat().st_size for piece in sshd.tmpdir.glob("*/spool-*/streams/*"))

    wait_until(lambda: spooled() >= size, "the agent to spool")


def assert_whole(result, cpu_s):
    summary = result.summary()
    assert summary["finished"] and not summary["paused_s"]
    assert not [loss for loss in summary["losses"] if loss["cause"] == "link"]
    assert summary["cpu_s"] == approx(cpu_s, rel=0.05)
    assert summary["samples"] + summary["lost_samples"] == approx(cpu_s * 999, rel=0.15)


@pytest.mark.parametrize("victim", ["relay", "sshd"])
def test_a_killed_login_is_resumed(sonde, user_sshd, workload, victim):
    command = ["sh", "-c", f"{workload('split.c')} 1.5; exit 7"]
    with recording(sonde, *user_sshd.arguments, "-F", 999, "--", *command) as live:
        live.await_batches()
        relay, session = live.agents(under=user_sshd.process)
        login = next(parent for parent in relay.parents() if parent.name() == "sshd")
        (relay if victim == "relay" else login).kill()
        result = live.finish(7)
    assert "reconnected" in live.stderr
    assert_whole(result, 1.5)
    assert result.folded().share("outer_a", "hot_a") > 0.6
    wait_until(lambda: has_ended(session), "the agent to end")
    assert not spools(user_sshd.tmpdir)


def test_a_command_that_ends_while_the_link_is_down(sonde, sshd, wan, workload, direct):
    command = ["sh", "-c", f"{workload('split.c')} 1.5; echo done; exit 3"]
    with recording(sonde, *sshd.arguments, "--session", "s", "-F", 999, "--", *command) as live:
        program = live.agents(under=sshd.process)[1].children()[0]
        wan.refusing = True
        wan.cut()
        await_spool(sshd)
        assert sessions(sonde, **direct)["s"]["state"] == "link lost"
        wait_until(lambda: has_ended(program), "the command to end")
        wan.refusing = False
        assert_whole(live.finish(3), 1.5)
    assert live.stdout == "done\n"


def test_a_black_hole_is_noticed_within_15_seconds(sonde, sshd, wan):
    with recording(sonde, *sshd.arguments, "--", "cat", **TALKING) as live:
        assert ask(live.process, "before") == "before\n"
        wan.black_hole()
        assert ask(live.process, "during") == "during\n"
        assert live.finish().summary()["finished"]
    assert "silent for 15 s" in live.stderr and not live.stdout


def test_streams_and_binaries_survive_many_cuts(sonde, sshd, wan, workload, tmp_path):
    program = tmp_path / "heavy"
    program.write_bytes(workload("split.c").read_bytes() + os.urandom(6 << 20))
    program.chmod(0o755)
    (tmp_path / "in").write_bytes(data := os.urandom(6 << 20))
    command = ["sh", "-c", f"{program} 0.2 && rm {program} && tee /dev/stderr"]
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as sink:
        with open(tmp_path / "err", "w") as errors:
            options = {"stdin": source, "stdout": sink, "stderr": errors}
            digest = hashlib.sha256(program.read_bytes()).hexdigest()
            with recording(sonde, *sshd.arguments, "-q", "--", *command, **options) as live:
                cuts = 0
                while live.process.poll() is None and cuts < 6:
                    until = wan.carried + (2 << 20)
                    wait_until(lambda: wan.carried > until or live.process.poll() is not None, "it")
                    wan.cut()
                    cuts += 1
                result = live.finish()
    assert cuts == 6
    assert (tmp_path / "out").read_bytes() == data and (tmp_path / "err").read_bytes() == data
    assert (result.path / "files" / digest).exists() and result.summary()["finished"]


def test_after_the_linger_both_ends_give_up(sonde, sshd, wan, tmp_path):
    command = ["sh", "-c", f"trap 'echo >{tmp_path}/hung-up; exit' HUP; echo; sleep 100 & wait"]
    with recording(sonde, *sshd.arguments, "--linger", 1, "--", *command) as live:
        live.process.stdout.readline()
        session = live.agents(under=sshd.process)[1]
        wan.refusing = True
        wan.cut()
        assert not live.finish(125).summary()["finished"]
    assert "--linger" in live.stderr and "kept in" in live.stderr
    wait_until(lambda: has_ended(session) and (tmp_path / "hung-up").exists(), "the hang-up")
    assert not list(sshd.tmpdir.glob("*/spool-*")) + list(sshd.tmpdir.glob("*/session-*"))


def test_a_client_that_leaves_is_not_waited_for(sonde, sshd):
    command = ["sh", "-c", "trap 'echo caught' INT; echo; while :; do sleep 0.1; done"]
    with recording(sonde, *sshd.arguments, "--", *command) as live:
        session = live.agents(under=sshd.process)[1]
        for _ in range(2):
            live.process.stdout.readline()
            live.process.send_signal(signal.SIGINT)
        live.finish(130)
    wait_until(lambda: has_ended(session), "the agent to end")


def test_a_killed_local_client_is_not_waited_for(sonde, spawn):
    with recording(sonde, "-p", spawn("sleep", 100).pid) as live:
        session = live.agents()[1]
        live.process.kill()
    wait_until(lambda: has_ended(session), "the agent to end")


def test_what_a_crashed_agent_had_spooled_completes_the_result(sonde, sshd, wan, workload, spawn):
    program = spawn(workload("split.c"), 60)
    with recording(sonde, *sshd.arguments, "--session", "s", "-p", program.pid) as live:
        live.await_batches(2)
        session = live.agents(under=sshd.process)[1]
        wan.refusing = True
        wan.cut()
        await_spool(sshd, 4000)
        session.kill()
        wan.refusing = False
        result = live.finish(2)
    assert "session fetch --session s" in live.stderr
    before = result.summary()
    sonde("session", "fetch", *sshd.arguments, "-o", result.path)
    after = result.summary()
    assert after["samples"] > before["samples"] and not after["paused_s"] and not after["finished"]
    assert result.folded().share("hot_a") > 0.6 and not spools(sshd.tmpdir)


@pytest.mark.parametrize("ends", [False, True], ids=["sampling on", "at the end"])
def test_a_spool_that_is_removed_is_no_silent_loss(sonde, sshd, wan, spawn, direct, ends):
    with recording(sonde, *sshd.arguments, "-p", spawn("sleep", 100).pid) as live:
        live.await_batches()
        wan.refusing = True
        wan.cut()
        await_spool(sshd)
        if ends:
            sonde("session", "stop", **direct)
        shutil.rmtree(*spools(sshd.tmpdir))
        wan.refusing = False
        if not ends:
            live.await_batches()
            live.process.terminate()
        summary = live.finish().summary()
    assert not summary["finished"] or summary["paused_s"]


def test_a_link_that_drops_during_the_upload_leaves_nothing(sonde, sshd):
    with Wan(sshd, 2_000_000) as wan, sonde.start("record", *sshd.arguments, "-p", 1):
        wait_until(lambda: wan.carried > 50_000, "the upload")
        assert list(sshd.tmpdir.glob("*/part-*"))
        wan.cut()
        wait_until(lambda: not list(sshd.tmpdir.glob("*/part-*")), "the part to be removed")


def test_passwords_are_asked_for_once(sonde, cleanup):
    password = secrets.token_hex()
    user = cleanup.enter_context(temporary_account(password=password))
    server = cleanup.enter_context(Sshd(user, {"PasswordAuthentication": "yes", "UsePAM": "no"}))
    server.authorized_keys.write_text("")
    wan = cleanup.enter_context(Wan(server))
    rules = Path("/etc/sudoers.d", user)
    cleanup.callback(rules.unlink)
    rules.write_text(f"Defaults:{user} timestamp_timeout=0\n{user} ALL=(ALL) ALL\n")
    rules.chmod(0o440)
    command = ["sh", "-c", "echo ready; read word; echo got $word"]
    with dialogue(sonde, *server.arguments, "--sudo", "--", *command) as talk:
        talk.answer("assword:", f"{password}\n")
        talk.answer("[sudo]", f"{password}\n")
        talk.child.expect("ready")
        wan.cut()
        talk.child.send("this\r")
        assert "got this" in talk.finish() and talk.text.count("assword") == 2


def test_a_login_that_needs_a_new_answer_asks_for_it(sonde, cleanup):
    user = cleanup.enter_context(temporary_account(password="first-one"))
    server = cleanup.enter_context(Sshd(user, {"PasswordAuthentication": "yes", "UsePAM": "no"}))
    server.authorized_keys.write_text("")
    wan = cleanup.enter_context(Wan(server))
    command = ["sh", "-c", "echo ready; read word; echo got $word"]
    with dialogue(sonde, *server.arguments, "--", *command) as talk:
        talk.answer("assword:", "first-one\n")
        talk.child.expect("ready")
        subprocess.run(["/usr/sbin/chpasswd"], input=f"{user}:second-one\n", text=True, check=True)
        wan.cut()
        talk.answer("assword:", "second-one\rthis\r")
        assert "got this" in talk.finish() and "second-one" not in talk.text


SLOW_AGENT = r"""#!/usr/bin/python3
import os, select, signal
def field():
    return os.read(0, int.from_bytes(os.read(0, 4), "little"))[0] >> 3
field(), field()  # Hello, Start
os.kill(os.getppid(), signal.SIGINT)
early = bool(select.select([0], [], [], 0.5)[0])
os.write(1, b"\4\0\0\0\x0a\2\x08\1" + b"\2\0\0\0\x62\0")  # Hello, Header
exit(f"early: {early}, then field {field()}")
"""


def test_ctrl_c_waits_until_the_agent_can_take_it(sonde, tmp_path):
    """An agent that has asked for an event's name expects Start again, and nothing else."""
    agent = tmp_path / "slow"
    agent.write_text(SLOW_AGENT)
    agent.chmod(0o700)
    said = sonde("record", "--agent-path", agent, "-p", 1, status=2).stderr
    assert "early: False, then field 5" in said


def test_ctrl_c_while_the_link_is_down_takes_effect_when_it_is_back(sonde, sshd, wan, spawn):
    via = ["--via", " ".join(sshd.ssh)]
    with recording(sonde, *via, "-p", spawn("sleep", 100).pid) as live:
        wan.refusing = True
        wan.cut()
        assert "reconnecting" in live.process.stderr.readline()
        live.process.send_signal(signal.SIGINT)
        assert "when the link is back" in live.process.stderr.readline()
        wan.refusing = False
        assert live.finish().summary()["finished"]
