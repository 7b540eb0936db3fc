"""The manual pages and the completions that `make install` installs, in man and the real shells."""

import os
import re
import subprocess

import pexpect
import pytest

from machine import BUILD, CHECKOUT


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    command = ["make", "--assume-old=all", "install", f"BUILD={BUILD}", f"PREFIX={path}"]
    subprocess.run(command, cwd=CHECKOUT, env={"PATH": os.environ["PATH"]}, check=True)
    return path


def test_each_command_has_a_page_with_all_of_its_help(prefix, sonde):
    def page(name):
        environment = {"PATH": os.environ["PATH"], "MANPATH": prefix / "share/man"}
        shown = subprocess.run(["man", "--warnings", name], env=environment, capture_output=True)
        assert shown.returncode == 0 and not shown.stderr
        return " ".join(shown.stdout.decode().split())

    overview = page("sonde")
    commands = re.findall(r"^  (?!sonde)(\w+) ", sonde("help").stdout, re.M)
    assert "record" in commands and "--daemon" in page("sonde-agentd")
    for command in commands:
        text = page(f"sonde-{command}")
        assert f"sonde-{command}(1)" in overview
        for line in sonde("help", command).stdout.splitlines():
            if not re.match(r"Usage:|Options:|Examples:|  -h,", line):
                assert " ".join(line.split()) in text


SHELLS = {
    "bash": (["--norc"], ". /usr/share/bash-completion/bash_completion"),
    "zsh": (["-f"], "fpath+=$XDG_DATA_DIRS/zsh/site-functions; autoload compinit; compinit -uD"),
    "fish": ([], "set fish_autosuggestion_enabled 0"),
}
COMPLETIONS = {
    "sonde rec": "sonde record",
    "sonde help fin": "sonde help finalize",
    "sonde record u@h --keep-l": "sonde record u@h --keep-last",
    "sonde session --session s fe": "sonde session --session s fetch",
    "sonde report --view bot": "sonde report --view bottom-up",
    "sonde export --format=ppr": "sonde export --format=pprof",
    "sonde report --own-code a-p": "sonde report --own-code a-pack.tar.zst",
    "sonde record -i a-p": "sonde record -i a-pack.tar.zst",
    "sonde record -- sha256su": "sonde record -- sha256sum",
    "sonde record -- cat a-p": "sonde record -- cat a-pack.tar.zst",
    "sonde check --sudo-user nobo": "sonde check --sudo-user nobody",
    "sonde check me@web-se": "sonde check me@web-seven",
    "sonde-agentd --dae": "sonde-agentd --daemon",
    "sonde-agentd --daemon --conf": "sonde-agentd --daemon --config",
}


@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes(prefix, tmp_path, name, cleanup):
    (tmp_path / "a-pack.tar.zst").touch()
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text("web-seven ssh-ed25519 AAAA\n")
    # With this there, fish starts no background job to read the machine's manual pages.
    (tmp_path / ".local/share/fish/generated_completions").mkdir(parents=True)
    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "TERM": "xterm", "HOME": str(tmp_path)}
    environment["XDG_DATA_DIRS"] = f"{prefix}/share"
    options, setup = SHELLS[name]
    shell = pexpect.spawn(name, options, cwd=tmp_path, env=environment, encoding="utf-8")
    cleanup.callback(shell.close, force=True)
    shell.delaybeforesend = None
    shell.sendline(f"{setup}; printf '<%s>' ready")
    shell.expect_exact("<ready>")
    for typed, completed in COMPLETIONS.items():
        # Ctrl-A goes to the start of the line, to print the words instead of running them.
        shell.send(f"{typed}\t\x01printf '<%s>' BEGIN \x05 END\r")
        shell.expect(r"<BEGIN><(.*?)><END>")
        assert shell.match[1].replace("><", " ").rstrip(":") == completed
