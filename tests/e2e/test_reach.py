"""Getting the agent to run: login shells, directories, prefixes and sudo."""

import contextlib
import os
import secrets
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from dialogue import dialogue
from machine import BUILD
from sshd import Sshd, free_port, make_key, temporary_account, wait_for_port

AGENT = BUILD / "bin" / "sonde-agentd"
AWKWARD = ["two words", "'\"", "wow!", "a\nb", "$HOME `id` \\", ""]
ADDED_FOR_TASKS = ["SONDE_TASKS", "INTEL_LIBITTNOTIFY64"]
ADDED_FOR_JITS = [
    "SONDE_JIT_OUTPUT",
    "NODE_OPTIONS",
    "DOTNET_PerfMapEnabled",
    "DOTNET_PerfMapStubGranularity",
]
SHOW_ENV = "env " + " ".join(f"-u {name}" for name in ADDED_FOR_TASKS + ADDED_FOR_JITS)
SHOW_LOGIN = [
    "sh",
    "-c",
    f"id; umask; pwd; ulimit -n; {SHOW_ENV} | grep -v SSH_ | sort >/dev/stdout",
]


def run(sonde, *arguments, **options):
    return sonde("record", "--no-finalize", *arguments, **options)


def agents(parent):
    return list(parent.glob(".sonde-*/agent-*"))


def after(script):
    """A prefix whose login runs that script first."""
    return ["--via", shlex.join(["sh", "-c", f'{script}\nexec "$@"', "login"])]


def with_mounts(script):
    """A prefix to a target where /tmp, /var/tmp, /dev/shm and the home are read-only."""
    places = "/tmp /var/tmp /dev/shm"
    seal = f"for d in {places}; do mount -t tmpfs -o ro none $d; done; unset TMPDIR HOME; cd /"
    return ["--via", f"unshare -m {after(f'{seal}; {script}')[1]}"]


def test_a_second_run_sends_nothing_and_a_damaged_agent_is_replaced(sonde, any_sshd):
    run(sonde, *any_sshd.arguments, "--", "true")
    (agent,) = agents(any_sshd.tmpdir)
    whole, before = agent.read_bytes(), agent.stat()
    assert whole == AGENT.read_bytes() and agent.parent.stat().st_mode & 0o777 == 0o700
    run(sonde, *any_sshd.arguments, "--", "true")
    assert agent.stat().st_ctime_ns == before.st_ctime_ns
    for damaged in b"", whole[:100000], whole[:-1] + b"!":
        agent.unlink()
        agent.write_bytes(damaged)
        agent.chmod(0o755)
        run(sonde, *any_sshd.arguments, "--", "true")
        assert agent.read_bytes() == whole


def test_concurrent_first_runs_and_old_leftovers(sonde):
    directory = sonde.directory / ".sonde-0"
    directory.mkdir(mode=0o700)
    for name in "agent-old", "part-old":
        (directory / name).touch()
        os.utime(directory / name, (0, 0))
    with contextlib.ExitStack() as stack:
        runs = [
            stack.enter_context(sonde.start("record", "-q", "-o", str(at), "--", "true"))
            for at in range(3)
        ]
        assert [process.wait(60) for process in runs] == [0, 0, 0]
    assert len(agents(sonde.directory)) == 1 and not list(directory.glob("part-*"))


@pytest.mark.parametrize("shell", ["tcsh", "fish", "zsh", "dash"])
def test_arguments_arrive_unchanged_under_any_login_shell(sonde, cleanup, shell):
    user = cleanup.enter_context(temporary_account(shutil.which(shell)))
    server = cleanup.enter_context(Sshd(user))
    done = run(sonde, *server.arguments, "--", "printf", "<%s>", *AWKWARD)
    assert done.stdout == "".join(f"<{word}>" for word in AWKWARD)


def test_noisy_login_scripts(sonde, sshd):
    noise = "yes chatter | head -c 3000000 >&2; head -c 100000 /dev/urandom; printf no-newline"
    sshd.authorized_keys.write_text(
        f'command="{noise}; exec sh" {sshd.authorized_keys.read_text()}'
    )
    for route in sshd.arguments, after(noise):
        done = run(sonde, *route, "--", "echo", "clean")
        assert done.stdout == "clean\n" and "chatter" not in done.stderr


def test_a_time_out_shows_what_was_received(sonde):
    stuck = after("printf 'Accept the terms? '; exec sleep 60")
    done = run(sonde, *stuck, "--connect-timeout", "2", "--", "true", status=125)
    assert '"Accept the terms?"' in done.stderr


@pytest.mark.parametrize(
    "prefix, cause",
    [
        ("/nonexistent", "No such file"),
        ("false", "without a word"),
        ("'", "quotes"),
        ("", "quotes"),
    ],
)
def test_a_prefix_that_gives_no_shell(sonde, prefix, cause):
    assert cause in run(sonde, "--via", prefix, "--", "true", status=125).stderr


def test_the_command_gets_the_login_as_it_was(sonde):
    route = after("umask 027; cd /usr; export agent=1 path=2 token=3 LC_ALL=C.UTF-8")
    command = ["sh", "-c", f"umask; pwd; {SHOW_ENV} | sort; grep SigIgn /proc/self/status"]
    direct = [*shlex.split(route[1]), *command]
    expected = subprocess.check_output(
        direct, cwd=sonde.directory, env=sonde.environment, text=True
    )
    assert run(sonde, *route, "--", *command).stdout == expected


@pytest.mark.parametrize(
    "script, cause",
    [
        ("mount -t tmpfs -o noexec none /tmp", "/tmp/.sonde-0 does not allow programs"),
        ("mount -t tmpfs -o size=64k none /tmp", "/tmp/.sonde-0 is full"),
        ("mount -t tmpfs -o mode=777 none /tmp", "/tmp is writable by others"),
        ("mount -t tmpfs -o uid=1234 none /tmp", "/tmp belongs to user 1234"),
        ("mount -t tmpfs none /tmp; mkdir -m 755 /tmp/.sonde-0", "/tmp/.sonde-0 is not private"),
        ("mount -t tmpfs none /tmp; ln -s /tmp /tmp/.sonde-0", "is a symbolic link"),
    ],
)
def test_an_unfit_directory_is_passed_over_or_named(sonde, script, cause):
    said = run(sonde, *with_mounts(script), "--", "true", status=125).stderr
    assert cause in said and "/var/tmp cannot be written (Read-only" in said
    route = with_mounts(f"{script}; mount -t tmpfs none /dev/shm")
    assert "agent-" in run(sonde, *route, "--", "ls", "/dev/shm/.sonde-0").stdout


def test_an_installed_agent_is_used_where_none_can_be_sent(sonde):
    hidden = after("mount -t tmpfs none /proc/sys/kernel")[1]
    foreign = f"unshare -m {hidden} setarch linux32"
    route = ["--via", f"env PATH={AGENT.parent}:{os.environ['PATH']} {foreign}"]
    assert f"using the installed {AGENT}" in run(sonde, *route, "--", "true").stderr
    assert "no agent for" in run(sonde, "--via", foreign, "--", "true", status=125).stderr


def test_agent_path_sends_nothing(sonde, sshd):
    agent = shutil.copy(AGENT, sshd.home / "it's here")
    run(sonde, *sshd.arguments, "--agent-path", agent, "--", "true")
    assert not agents(sshd.tmpdir)
    absent = run(sonde, "--agent-path", "/absent", "--", "true", status=125)
    assert "/absent is not a program" in absent.stderr


def test_a_target_with_busybox_alone(sonde):
    tools = sonde.directory / "tools"
    tools.mkdir()
    shutil.copy(shutil.which("busybox"), tools)
    for name in "sh ls id mkdir uname head cat chmod df find rm mv echo".split():
        (tools / name).symlink_to("busybox")
    route = ["--via", f"unshare -m {after(f'mount --bind {tools} /usr/bin')[1]}"]
    assert run(sonde, *route, "--", "echo", "small").stdout == "small\n"


def test_dropbear(sonde, spawn, cleanup, public_path):
    user = cleanup.enter_context(temporary_account())
    subprocess.run(["/usr/sbin/usermod", "-d", public_path, user], check=True)
    (public_path / ".ssh").mkdir(mode=0o755)
    (public_path / ".ssh/authorized_keys").write_text(make_key(sonde.directory / "key") + "\n")
    host_key, log, port = sonde.directory / "host_key", sonde.directory / "log", free_port()
    subprocess.run(["dropbearkey", "-t", "ed25519", "-f", host_key], check=True)
    options = ["-FEs", "-r", host_key, "-p", f"127.0.0.1:{port}", "-P", sonde.directory / "pid"]
    login = ["-c", f"TMPDIR={public_path} exec sh"]
    shutil.chown(public_path, user)
    server = spawn(
        "/usr/sbin/dropbear", *options, *login, stderr=cleanup.enter_context(log.open("w"))
    )
    wait_for_port(port, server, log)
    config = sonde.directory / "config"
    config.write_text(
        f"UserKnownHostsFile {sonde.directory}/known\nStrictHostKeyChecking accept-new\n"
        f"IdentityFile {sonde.directory}/key\n"
    )
    done = run(sonde, f"{user}@127.0.0.1:{port}", "--ssh-config", config, "--", "id", "-un")
    assert done.stdout == f"{user}\n"


@pytest.fixture
def sudoer(cleanup):
    """sudoer(RULE) is a server for a new account that has that line of sudoers."""

    def make(rule, password=None):
        user = cleanup.enter_context(temporary_account(password=password or secrets.token_hex()))
        rules = Path("/etc/sudoers.d", user)
        cleanup.callback(rules.unlink)
        rules.touch(mode=0o440)
        rules.write_text(
            f"Defaults:{user} !lecture, !fqdn, timestamp_timeout=0\n{rule.format(user)}\n"
        )
        return cleanup.enter_context(Sshd(user))

    return make


def test_a_command_under_sudo_reaches_the_collector(sonde, sudoer, workload):
    server = sudoer("{} ALL=(ALL) NOPASSWD: ALL")
    result = sonde.record(*server.arguments, "--sudo", "--", workload("tasks/stub.c"))
    assert [(row["task"], row["count"]) for row in result.rows("tasks")] == [("loaded", 2)]


def test_node_under_sudo_is_named_and_leaves_no_map(sonde, sudoer):
    server = sudoer("{} ALL=(ALL) NOPASSWD: ALL")
    script = "(function busy() { while (process.cpuUsage().user < 2e5); })(); process.pid"
    result = sonde.record(*server.arguments, "--sudo", "--", "node", "-p", script)
    assert result.folded().through("busy_[j]")
    assert not Path(f"/tmp/perf-{int(result.recording.stdout)}.map").exists()


def test_sudo_raises_the_agent_only(sonde, sudoer):
    server = sudoer("{} ALL=(ALL) NOPASSWD: ALL")
    plain = run(sonde, *server.arguments, "--", *SHOW_LOGIN).stdout
    raised = run(sonde, *server.arguments, "--sudo", "--", *SHOW_LOGIN).stdout
    assert server.user in plain and raised == plain
    owner = ["sh", "-c", "stat -c %U /proc/$PPID"]
    assert run(sonde, *server.arguments, "--sudo", "--", *owner).stdout == "root\n"

    theirs = shutil.copy(AGENT, server.home)
    done = run(sonde, *server.arguments, "--sudo", "--agent-path", theirs, "--", "id", status=125)
    assert f"{server.home} belongs to user" in done.stderr


def test_sudo_user(sonde, account):
    route = with_mounts("mount -t tmpfs none /tmp")
    assert run(sonde, *route, "--sudo-user", account, "--", "id", "-un").stdout == f"{account}\n"


def test_sudo_asks_on_a_terminal_and_fails_at_once_elsewhere(sonde, sudoer):
    password = secrets.token_hex()
    server = sudoer("{} ALL=(ALL) ALL", password)
    arguments = [*server.arguments, "--sudo", "--", "echo", "greetings"]
    assert "run Sonde on a terminal" in run(sonde, *arguments, status=125).stderr
    with dialogue(sonde, *arguments) as talk:
        talk.answer(f"password for {server.user}@", f"{password}\n")
        assert "greetings" in talk.finish() and password not in talk.text


def test_sudo_that_wants_a_terminal_of_its_own(sonde, sudoer):
    server = sudoer("Defaults:{0} requiretty\n{0} ALL=(ALL) NOPASSWD: ALL")
    assert "!requiretty" in run(sonde, *server.arguments, "--sudo", "--", "id", status=125).stderr
    script = "echo agent=$(stat -c %U /proc/$PPID) command=$(id -un)"
    with dialogue(sonde, *server.arguments, "--sudo", "--", "sh", "-c", script) as talk:
        assert f"agent=root command={server.user}" in talk.finish()
