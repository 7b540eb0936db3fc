"""Logging in: keys, questions, host keys and the SSH configuration."""

import secrets
import shutil
import signal
import socket
import subprocess

import pytest

from dialogue import dialogue
from machine import wait_until
from sshd import Sshd, free_port, make_key, temporary_account

GREET = ["--", "echo", "greetings"]
SYSTEM_SSH = "through the system's ssh"
# A setting that changes nothing but the route.
ROUTES = pytest.mark.parametrize(
    "route", [{}, {"BindAddress": "127.0.0.1"}], ids=["libssh", "openssh"]
)


def greet(sonde, *arguments, **options):
    """Returns what the client said."""
    done = sonde("record", "--no-finalize", *arguments, *GREET, **options)
    assert done.stdout == "greetings\n"
    return done.stderr


def refusal(sonde, *arguments, **options):
    done = sonde("record", "-q", *arguments, *GREET, status=125, **options)
    assert done.stdout == "" and done.stderr.count("\n") == 1 and "; " in done.stderr
    assert not list(sonde.directory.glob("*.sonde"))
    return done.stderr


def known_as(server, key, marker=""):
    return f"{marker} [127.0.0.1]:{server.port} {key}\n".lstrip()


def test_megabytes_pass_both_ways_unchanged(sonde, any_sshd):
    text = secrets.token_hex(8 << 20)
    done = sonde("record", "--no-finalize", *any_sshd.arguments, "--", "cat", input=text)
    assert done.stdout == text and SYSTEM_SSH not in done.stderr


@pytest.mark.parametrize("form", ["root@127.0.0.1:{}", "ssh://root@127.0.0.1:{}/"])
def test_a_target_and_a_key_on_the_command_line(sonde, sshd, form):
    settings = sshd.client_settings(HostName=None, Port=None, User="nobody", IdentityFile="none")
    sshd.ssh_config.write_text(settings)
    greet(sonde, form.format(sshd.port), "--ssh-config", sshd.ssh_config, "-i", sshd.key)


def test_a_workstation_without_openssh(sonde, sshd):
    greet(sonde, *sshd.arguments, env={"PATH": "/nonexistent"})


def test_a_key_in_an_ssh_agent(sonde, sshd, spawn):
    agent = sshd.directory / "agent"
    spawn("ssh-agent", "-D", "-a", agent, stdout=subprocess.DEVNULL)
    wait_until(agent.exists, "the agent")
    subprocess.run(["ssh-add", "-q", sshd.key], env={"SSH_AUTH_SOCK": agent}, check=True)
    sshd.configure_client(IdentityFile="none", IdentityAgent=None)
    assert SYSTEM_SSH not in greet(sonde, *sshd.arguments, env={"SSH_AUTH_SOCK": str(agent)})


def test_a_silent_ssh_agent_is_given_up_on(sonde, sshd):
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(sshd.directory / "agent"))
        agent.listen()
        sshd.configure_client(IdentityAgent=agent.getsockname())
        greet(sonde, *sshd.arguments, "--connect-timeout", "3")


@pytest.fixture
def locked_sshd(sshd):
    sshd.key.unlink()
    sshd.authorized_keys.write_text(make_key(sshd.key, passphrase="open sesame"))
    return sshd


@ROUTES
def test_a_passphrase_is_asked_for_and_not_shown(sonde, locked_sshd, route):
    locked_sshd.configure_client(**route)
    with dialogue(sonde, *locked_sshd.arguments, *GREET) as talk:
        talk.answer("passphrase", "wrong\n")
        talk.answer("passphrase", "open sesame\n")
        assert "greetings" in talk.finish() and "sesame" not in talk.text


@ROUTES
def test_ctrl_c_at_a_question_leaves_the_terminal_as_it_was(sonde, locked_sshd, route):
    locked_sshd.configure_client(**route)
    with dialogue(sonde, *locked_sshd.arguments, *GREET) as talk:
        talk.answer("passphrase", "\x03\n")  # ssh overlooks a signal that comes before its read
        talk.finish(-signal.SIGINT)
        assert talk.child.getecho()


def test_no_passphrase_is_asked_for_without_a_terminal(sonde, locked_sshd):
    assert "needs a passphrase" in refusal(sonde, *locked_sshd.arguments)


@pytest.mark.parametrize("method", ["PasswordAuthentication", "KbdInteractiveAuthentication"])
def test_a_password(sonde, cleanup, method):
    password = secrets.token_hex()
    user = cleanup.enter_context(temporary_account(password=password))
    pam = "no" if method == "PasswordAuthentication" else "yes"
    server = cleanup.enter_context(Sshd(user, {method: "yes", "UsePAM": pam}))
    server.authorized_keys.write_text("")
    assert "on a terminal" in refusal(sonde, *server.arguments)
    with dialogue(sonde, *server.arguments, *GREET) as talk:
        talk.answer("assword:", f"{password}\n")
        assert "greetings" in talk.finish() and password not in talk.text


def test_an_unknown_host_key_is_a_question_or_an_error(sonde, sshd):
    sshd.known_hosts.write_text("# no newline")
    sshd.configure_client(HashKnownHosts="yes")
    assert "unknown (SHA256:" in refusal(sonde, *sshd.arguments)
    for answer, status in ("no\n", 125), ("yes\n", 0):
        assert "|1|" not in sshd.known_hosts.read_text()
        with dialogue(sonde, *sshd.arguments, *GREET) as talk:
            talk.answer("(yes/no)", answer)
            talk.finish(status)
    greet(sonde, *sshd.arguments)
    subprocess.run([*sshd.ssh, "-oBatchMode=yes", "true"], check=True)


@ROUTES
def test_a_changed_host_key_is_refused_whatever_the_configuration(sonde, sshd, route):
    sshd.known_hosts.write_text(known_as(sshd, make_key(sshd.directory / "other")))
    sshd.configure_client(StrictHostKeyChecking="no", **route)
    assert "has changed" in refusal(sonde, *sshd.arguments)
    assert "Accepted" not in sshd.log.read_text()


def test_a_key_revoked_in_another_file_is_refused(sonde, sshd):
    revoked = sshd.directory / "revoked"
    revoked.write_text(f"@revoked * {sshd.host_key}\n")
    sshd.configure_client(UserKnownHostsFile=f"{sshd.known_hosts} {revoked}")
    assert "revoked" in refusal(sonde, *sshd.arguments)


def test_a_host_certificate(sonde, cleanup, tmp_path):
    authority = make_key(tmp_path / "authority")
    server = Sshd(options={"HostCertificate": tmp_path / "host-cert.pub"})
    shutil.copy(server.directory / "host_key.pub", tmp_path / "host.pub")
    sign = ["ssh-keygen", "-q", "-s", "authority", "-I", "host", "-h", "host.pub"]
    subprocess.run(sign, cwd=tmp_path, check=True)
    server.known_hosts.write_text(known_as(server, authority, "@cert-authority"))
    assert "@cert-authority" in greet(sonde, *cleanup.enter_context(server).arguments)


def test_two_jump_hosts_and_an_included_alias(sonde, sshd, cleanup):
    jumps = [cleanup.enter_context(Sshd()) for _ in range(2)]
    included = sshd.directory / "included"
    included.write_text(
        f"Host db_1\n{sshd.client_settings(ProxyJump='jump0,jump1')}"
        + "".join(f"Host jump{at}\n{jump.client_settings()}" for at, jump in enumerate(jumps))
    )
    sshd.ssh_config.write_text(f"Include {included}\n")
    assert "ProxyJump" in greet(sonde, "db_1", "--ssh-config", sshd.ssh_config)
    assert all("Accepted" in jump.log.read_text() for jump in jumps)


def test_a_control_master_is_used(sonde, sshd, spawn):
    control = sshd.directory / "control"
    sshd.configure_client(ControlPath=control)
    spawn(*sshd.ssh, "-M", "-N")
    wait_until(control.exists, "the master")
    assert SYSTEM_SSH in greet(sonde, *sshd.arguments)
    assert sshd.log.read_text().count("Accepted") == 1


def test_algorithms_that_libssh_lacks(sonde, cleanup):
    server = cleanup.enter_context(
        Sshd(options={"Ciphers": "aes128-ctr", "MACs": "umac-128@openssh.com"})
    )
    assert SYSTEM_SSH in greet(sonde, *server.arguments)


def test_the_algorithms_of_rhel_6(sonde, cleanup):
    old = {
        "KexAlgorithms": "diffie-hellman-group14-sha1",
        "Ciphers": "aes128-ctr",
        "MACs": "hmac-sha1",
    }
    sha1 = ["HostKeyAlgorithms", "PubkeyAcceptedKeyTypes"]
    server = Sshd(options={**old, **dict.fromkeys(sha1, "ssh-rsa")}, host_key_type="rsa")
    cleanup.enter_context(server).key.unlink()
    server.authorized_keys.write_text(make_key(server.key, "rsa"))
    server.configure_client(**old)
    assert "HostKeyAlgorithms +ssh-rsa" in refusal(sonde, *server.arguments)
    server.configure_client(**old, HostKeyAlgorithms="+ssh-rsa", PubkeyAcceptedKeyTypes="ssh-rsa")
    assert SYSTEM_SSH not in greet(sonde, *server.arguments)


def test_a_refused_login(sonde, sshd):
    sshd.authorized_keys.write_text("")
    assert "login as root was refused" in refusal(sonde, *sshd.arguments)


def test_a_closed_port_and_a_silent_one(sonde):
    options = ["--ssh-config", "none", "--connect-timeout", "1"]
    assert "Connection refused" in refusal(sonde, f"127.0.0.1:{free_port()}", *options)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timed out" in refusal(sonde, f"127.0.0.1:{silent.getsockname()[1]}", *options)
