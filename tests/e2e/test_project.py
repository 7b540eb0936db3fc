"""The build, and the tools around the tests."""

import os
import subprocess
import sys

import psutil
import pytest

from driver import Sonde
from machine import BUILD, CHECKOUT


def run(*command, cwd=CHECKOUT, **environment):
    environment["PATH"] = os.environ["PATH"]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_the_installed_client_is_a_whole_installation(tmp_path, sshd, workload):
    # Taking the programs as they are keeps root from rebuilding anything in the checkout.
    settings = [f"BUILD={BUILD}", f"DESTDIR={tmp_path}/a b", "PREFIX=/opt/sonde"]
    assert run("make", "--assume-old=all", "install", *settings).returncode == 0
    installed = tmp_path / "a b/opt/sonde/bin"
    (installed / "sonde-agentd").unlink()
    assert (installed.parent / "include" / "sonde.h").exists()

    sonde = Sonde(tmp_path, installed / "sonde")
    assert sonde.record(*sshd.arguments, "--", workload("split.c"), 1).summary()["samples"] > 0


def test_make_names_what_is_missing(tmp_path):
    make = run("make", f"BUILD={tmp_path}", PKG_CONFIG_LIBDIR=str(tmp_path))
    assert make.returncode != 0
    assert " libssh " in make.stderr and "install-packages build" in make.stderr


def test_make_says_that_it_left_out_the_other_agent(tmp_path):
    if os.uname().machine == "aarch64":
        pytest.skip("this machine builds the aarch64 agent as its own")
    make = run("make", "--dry-run", f"BUILD={tmp_path}")
    assert "without the agent for aarch64" in make.stdout
    assert "aarch64-linux-gnu-gcc" not in make.stdout


@pytest.mark.parametrize(
    "source, header, allowed",
    [
        ("agentd/unwind/a.c", "agentd/space/b.h", True),
        ("agentd/main.c", "agentd/serve/b.h", True),
        ("client/store/a.c", "common/b.h", True),
        ("agentd/space/a.c", "agentd/unwind/b.h", False),
        ("agentd/serve/a.c", "agentd/session.h", False),
        ("client/cli/a.c", "agentd/host/b.h", False),
        ("common/a.c", "client/store/b.h", False),
        ("client/store/a.c", "client/store/../view/b.h", False),
        ("client/new/a.c", "client/store/b.h", False),
    ],
)
def test_include_direction(tmp_path, source, header, allowed):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    check = run(sys.executable, CHECKOUT / "tests/lint/includes.py", source, cwd=tmp_path)
    assert (check.returncode == 0) == allowed
    assert (f"{source}:1: includes {header}" in check.stderr) != allowed


def test_the_supervisor_ends_daemons_and_passes_on_the_status():
    script = "import os; os.system('setsid sleep 600 >&- 2>&- & echo $!'); exit(7)"
    supervised = run(sys.executable, "tests/supervise.py", "-c", script)
    assert supervised.returncode == 7
    assert not psutil.pid_exists(int(supervised.stdout))


def test_the_demo_reports_on_sqlite():
    demo = run(sys.executable, "tests/supervise.py", "tests/demo.py")
    assert demo.returncode == 0, demo.stderr
    assert "sqlite3VdbeExec" in demo.stdout


def test_shared_steps_use_the_hosts_compiler_when_the_cross_build_comes_first(tmp_path):
    ran = run("make", f"BUILD={tmp_path}", f"{tmp_path}/aarch64/agentd/host/system_call.o")
    assert ran.returncode == 0, ran.stderr
