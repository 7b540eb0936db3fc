"""The fixtures of the end-to-end tests, which run as root with perf_event_paranoid at 2."""

import contextlib
import functools
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

import machine
from driver import Sonde
from sshd import Sshd, temporary_account


def pytest_configure(config):
    if os.geteuid() != 0:
        raise pytest.UsageError("these tests need root: run `make e2e`, which uses sudo")
    if not hasattr(config, "workerinput"):
        settings = contextlib.ExitStack()
        config.add_cleanup(settings.close)
        with machine.settings_lock(exclusive=False):
            settings.enter_context(machine.sysctl_set("kernel.perf_event_paranoid", 2))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    exclusive = "sysctl" in item.fixturenames or item.get_closest_marker("exclusive")
    with machine.settings_lock(exclusive):
        yield


@pytest.fixture
def cleanup():
    """An ExitStack that is closed when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def sysctl(cleanup):
    """sysctl(NAME, VALUE) holds until the test ends. No other test runs meanwhile."""
    return lambda name, value: cleanup.enter_context(machine.sysctl_set(name, value))


@pytest.fixture
def spawn(cleanup):
    """spawn(WORD..., user=None, **popen_options) is a Popen that is killed when the test ends."""
    return lambda *command, **options: cleanup.enter_context(machine.running(command, **options))


@pytest.fixture
def public_path(cleanup):
    """Like tmp_path, but every account can read it."""
    return cleanup.enter_context(machine.public_directory())


@pytest.fixture(scope="session")
def programs():
    """A public directory for what is built once and used by many tests."""
    with machine.public_directory() as directory:
        yield directory


@pytest.fixture(scope="session")
def workload(programs):
    """workload("split.c", FLAG..., cc="gcc") is that file of tests/workloads, compiled.

    The flags follow `-O2 -g -fomit-frame-pointer`, and so override them. Other tests share the
    program: copy it before changing it.
    """

    @functools.cache
    def build(source, *flags, cc="gcc"):
        program = Path(tempfile.mkdtemp(dir=programs), Path(source).stem)
        program.parent.chmod(0o755)
        defaults = ["-O2", "-g", "-fomit-frame-pointer", "-pthread"]
        command = [cc, *defaults, machine.WORKLOADS / source, *flags, "-o", program]
        subprocess.run(command, check=True)
        return program

    return build


@pytest.fixture
def shim(workload):
    """shim(RULE...) names this machine as a poorer kernel. See workloads/engines/shim.c."""
    if platform.machine() != "x86_64":
        pytest.skip("the shim knows x86-64's system calls only")
    return lambda *rules: ["--via", " ".join([str(workload("engines/shim.c")), *rules, "--"])]


def pytest_addoption(parser):
    parser.addoption("--matrix", action="store_true", help="also test each version of each runtime")
    parser.addoption("--moments", type=int, default=8, help="how many of test_chaos.py's to try")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--matrix"):
        items[:] = [item for item in items if not item.get_closest_marker("matrix")]


@pytest.fixture(scope="session")
def conda():
    """conda(NAME) is the prefix of conda:NAME in packaging/packages.txt, or skips the test."""

    def prefix(name):
        path = machine.BUILD / "conda" / name
        if not (path / ".installed").exists():
            pytest.skip(f"{name} comes from conda-forge: install micromamba and run `make test`")
        return path

    return prefix


@pytest.fixture(scope="session")
def npm():
    """npm(NAME) is the folder of npm:NAME in packaging/packages.txt, or skips the test."""

    def folder(name):
        path = machine.BUILD / "npm" / name
        if not (path / ".installed").exists():
            pytest.skip(f"{name} comes from npm: install micromamba or npm, and run `make test`")
        return path / "node_modules" / name

    return folder


@pytest.fixture(scope="session")
def account():
    """The name of a throwaway ordinary account."""
    with temporary_account() as name:
        yield name
        for process in psutil.process_iter(["username"]):
            if process.info["username"] == name:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


@pytest.fixture
def sonde(tmp_path):
    """The client, run by root in tmp_path with an empty cache. See driver.py."""
    return Sonde(tmp_path)


@pytest.fixture(scope="session")
def public_client(programs):
    return shutil.copy(machine.BUILD / "bin" / "sonde", programs)


@pytest.fixture
def user_sonde(account, public_client, cleanup):
    """The client, run by `account` in a directory of its own."""
    return Sonde(cleanup.enter_context(machine.public_directory()), public_client, account)


@pytest.fixture
def sshd(cleanup):
    """A server to log in to as root. See sshd.py."""
    return cleanup.enter_context(Sshd())


@pytest.fixture
def user_sshd(account, cleanup):
    """A server to log in to as `account`."""
    return cleanup.enter_context(Sshd(user=account))


@pytest.fixture(params=["sshd", "user_sshd"], ids=["root", "user"])
def any_sshd(request):
    """Runs the test once with each of the two."""
    return request.getfixturevalue(request.param)
