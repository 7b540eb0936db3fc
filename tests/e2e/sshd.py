"""A throwaway sshd on loopback, for the tests, the demo and the benchmarks.

    with Sshd() as server:
        subprocess.run(["sonde", "record", *server.arguments, "--", "true"])
        subprocess.run([*server.ssh, "true"])

It has its own keys, configuration, known hosts and home, and reads no one's SSH set-up. It lets in
the user who started it. Started by root, it lets in any account: `Sshd(user=NAME)`.
"""

import contextlib
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path


def make_key(path, kind="ed25519", passphrase=""):
    """Writes a key pair, and returns the public half as "TYPE BASE64"."""
    command = ["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-a", "1", "-f", path]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    return Path(f"{path}.pub").read_text().strip()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(port, process, log):
    deadline = time.monotonic() + 20
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.005)
    raise RuntimeError(f"the server did not start: {log.read_text()}")


@contextlib.contextmanager
def temporary_account(shell="/bin/sh", password=None):
    """As root: yields the name of a new ordinary account, which has no home of its own."""
    name = f"sonde-{secrets.token_hex(4)}"
    subprocess.run(["/usr/sbin/useradd", "-M", "-d", "/", "-p", "*", "-s", shell, name], check=True)
    try:
        if password:
            line = f"{name}:{password}\n"
            subprocess.run(["/usr/sbin/chpasswd"], input=line, text=True, check=True)
        yield name
    finally:
        subprocess.run(["/usr/sbin/userdel", "-f", name], check=True, capture_output=True)


def _is_locked(user):
    """Without PAM, root's sshd refuses such an account even with a key."""
    entry = subprocess.run(["getent", "shadow", user], capture_output=True, text=True).stdout
    return entry.startswith(f"{user}:!")


class Sshd:
    """`options` override sshd_config settings; `environment` adds to that of each login."""

    alias = "target"

    def __init__(self, user=None, options=None, environment=None, host_key_type="ed25519"):
        self.user = user or pwd.getpwuid(os.geteuid()).pw_name
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="sonde-sshd-", dir="/tmp"))
        self.directory.chmod(0o755)
        self.home = self._make_user_directory("home")
        self.tmpdir = self._make_user_directory("tmp")  # where the agent is kept
        self.key = self.directory / "user_key"
        self.authorized_keys = self.directory / "authorized_keys"
        self.known_hosts = self.directory / "known_hosts"
        self.ssh_config = self.directory / "ssh_config"
        self.log = self.directory / "log"
        self.arguments = [self.alias, "--ssh-config", str(self.ssh_config)]
        self.ssh = ["ssh", "-F", str(self.ssh_config), self.alias]
        self.process = None

        self.host_key = make_key(self.directory / "host_key", host_key_type)
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {self.host_key}\n")
        self.authorized_keys.write_text(make_key(self.key) + "\n")
        self.authorized_keys.chmod(0o644)
        self.configure_client()
        self._configure_server(options or {}, environment or {})

    def _make_user_directory(self, name):
        path = self.directory / name
        path.mkdir(mode=0o755)
        shutil.chown(path, self.user)
        return path

    def client_settings(self, **overrides):
        """The body of this server's `Host` block. An override of None leaves a setting out."""
        settings = {
            "HostName": "127.0.0.1",
            "Port": self.port,
            "User": self.user,
            "IdentityFile": self.key,
            "IdentityAgent": "none",
            "UserKnownHostsFile": self.known_hosts,
            "GlobalKnownHostsFile": "/dev/null",
            **overrides,
        }
        return "".join(f"  {key} {value}\n" for key, value in settings.items() if value is not None)

    def configure_client(self, **overrides):
        self.ssh_config.write_text(f"Host {self.alias}\n{self.client_settings(**overrides)}")

    def _configure_server(self, options, environment):
        environment = {"HOME": self.home, "TMPDIR": self.tmpdir, **environment}
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.directory / "host_key",
            "AuthorizedKeysFile": self.authorized_keys,
            "PidFile": "none",
            "StrictModes": "no",
            "PermitUserRC": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "UsePAM": "yes" if _is_locked(self.user) else "no",
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in environment.items()),
            **options,
        }
        lines = (f"{key} {value}\n" for key, value in settings.items())
        (self.directory / "sshd_config").write_text("".join(lines))

    def start(self):
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", mode=0o755, exist_ok=True)
        command = ["/usr/sbin/sshd", "-D", "-e", "-f", self.directory / "sshd_config"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        try:
            wait_for_port(self.port, self.process, self.log)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()
