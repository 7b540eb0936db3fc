"""`make dist` and `make install`: what they make is installed away from the checkout, and used."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import tarfile

import pytest

from driver import Sonde
from live import sessions
from machine import BUILD, CHECKOUT, wait_until
from scratch import UNITS, scratch_machine
from sshd import Sshd

AGENT = BUILD / "bin" / "sonde-agentd"
MACHINE = platform.machine()
DEBIAN_MACHINE = {"x86_64": "amd64", "aarch64": "arm64"}[MACHINE]
# From rpmlibProvides in rpm 4.11.3's lib/rpmds.c, less the payloads that a build may leave out.
RPM_4_11_FEATURES = {"CompressedFileNames", "FileDigests", "PayloadFilesHavePrefix"}


def run(*command, **options):
    options = {"env": {"PATH": os.environ["PATH"]}, "capture_output": True, "text": True, **options}
    ran = subprocess.run(command, **options)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """package(PATTERN) is the one file of `make dist` with such a name. The workers share them."""
    base = tmp_path_factory.getbasetemp()
    dist = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "dist"
    with open(dist.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not dist.exists():
            settings = [f"BUILD={BUILD}", f"DIST={dist}.part"]
            run("make", "--assume-old=all", "packages", *settings, cwd=CHECKOUT)
            dist.with_suffix(".part").rename(dist)

    def find(pattern):
        (only,) = dist.glob(pattern)
        return only

    return find


@pytest.fixture
def installed(package, cleanup, public_path):
    """installed(boot=False) is a scratch machine that has both .debs."""

    def install(boot=False):
        scratch = cleanup.enter_context(scratch_machine(boot))
        names = "sonde_*.deb", f"sonde-agentd_*_{DEBIAN_MACHINE}.deb"
        debs = [shutil.copy(package(name), public_path) for name in names]
        scratch("dpkg", "--no-triggers", "--install", *debs)
        scratch.sonde = Sonde(public_path, scratch.wrap("/usr/bin/sonde", public_path / "client"))
        return scratch

    return install


def assert_records(sonde, sshd, workload):
    result = sonde.record(*sshd.arguments, "--", workload("split.c"), 0.5)
    assert result.folded().share("main", "outer_a", "hot_a") > 0.5
    return result


def test_the_debs_record_over_ssh(installed, package, sshd, workload):
    scratch = installed()
    assert not list((scratch.root / CHECKOUT.relative_to("/")).glob("*"))
    assert_records(scratch.sonde, sshd, workload)
    assert (scratch.root / "usr/include/sonde.h").exists()
    assert (scratch.root / "usr/bin/sonde-agentd").read_bytes() == AGENT.read_bytes()

    depends = scratch("dpkg-query", "-W", "-f", "${Depends}", "sonde")
    client = (BUILD / "bin" / "sonde").read_bytes().replace(AGENT.read_bytes(), b"")
    loaded = set(re.findall(rb"\0(lib[-\w.]+)\.so\.\d+(?=\0)", client)) - {b"libm", b"libc"}
    assert b"libarchive" in loaded
    for library in loaded:
        assert re.match(rb"lib[a-z]+", library)[0].decode() in depends
    scratch("dpkg", "--no-triggers", "--purge", "sonde", "sonde-agentd")
    assert not (scratch.root / "etc/sonde").exists()


def test_the_packaged_agent_serves_where_an_upload_is_refused(installed, sonde, cleanup):
    scratch = installed()
    for place in "/tmp", "/var/tmp", "/dev/shm":
        scratch("mount", "--bind", "-o", "noexec", place, place)
    force = f'{" ".join(scratch.prefix)} sh -c "$SSH_ORIGINAL_COMMAND"'
    sshd = cleanup.enter_context(Sshd(options={"ForceCommand": force}))
    # `check` also needs the symbols that packaging could have stripped.
    assert "using the installed /usr/bin/sonde-agentd" in sonde("check", *sshd.arguments).stderr


def test_the_daemon_works_under_systemd(installed, workload, account):
    scratch = installed(boot=True)
    unit = "/usr/lib/systemd/system/sonde-agentd.service"
    assert scratch("sh", "-c", f"systemd-analyze verify {unit} 2>&1") == ""
    scratch("systemd-analyze", "security", "--offline=yes", "--threshold=35", unit)

    # Another user's program, which only the unit's capabilities let it read.
    scratch("install", "-D", "-o", account, "-m", "700", workload("split.c"), "/home/it/split")
    busy = f"[Service]\\nUser={account}\\nExecStart=/home/it/split 100\\n"
    scratch("sh", "-c", f"ln -s {unit} {UNITS} && printf '{busy}' >{UNITS}/busy.service")
    with open(scratch.root / "etc/sonde/agentd.conf", "a") as config:
        config.write("[named]\nname = split\n[unit]\ncgroup = system.slice/busy.service\n")
    scratch("systemctl", "start", "busy", "sonde-agentd")

    sonde, names = scratch.sonde, {"system", "named", "unit"}
    wait_until(lambda: sessions(sonde).keys() == names, "the sessions")
    status = scratch("cat", f"/proc/{sessions(sonde)['unit']['agent_pid']}/status")
    assert "Seccomp:\t2" in status and "CapEff:\t0000000400a84002" in status

    def fetch(name):
        sonde("session", "fetch", "--session", name, "-o", name)
        return sonde.open(sonde.directory / name)

    for name in names:
        wait_until(lambda: fetch(name).folded().through("main", "outer_a", "hot_a"), name)
        assert fetch(name).summary()["engine"] != "ptrace"
    scratch("systemctl", "restart", "busy")
    wait_until(
        lambda: {"named.previous", "unit.previous", *names} <= sessions(sonde).keys(), "more"
    )
    scratch("systemctl", "stop", "sonde-agentd")
    assert scratch("systemctl", "show", "-P", "Result", "sonde-agentd") == "success\n"
    assert {row["state"] for row in sessions(sonde).values()} == {"finished"}


def test_the_agents_rpm_and_tarball_need_nothing(package, tmp_path):
    rpm = package(f"sonde-agentd-*.{MACHINE}.rpm")
    query = ["rpm", "--dbpath", tmp_path, "-qp", rpm]
    needs = set(run(*query, "--qf", "[%{REQUIRENAME}\n]").split())
    assert needs <= {f"rpmlib({feature})" for feature in RPM_4_11_FEATURES}
    assert run(*query, "--qf", "%{PAYLOADCOMPRESSOR}") == "gzip"
    assert run(*query, "--configfiles") == "/etc/sonde/agentd.conf\n"
    run("sh", "-c", f"rpm2cpio {rpm} | cpio -id", cwd=tmp_path)
    run("tar", "-xf", package(f"sonde-agentd-*-{MACHINE}.tar.gz"), cwd=tmp_path)
    for prefix in tmp_path / "usr", *tmp_path.glob("sonde-agentd-*/"):
        assert (prefix / "bin/sonde-agentd").read_bytes() == AGENT.read_bytes()
        notices = (prefix / "share/doc/sonde-agentd/NOTICES").read_text()
        for source in "glibc elfutils nettle libevent protobuf-c libzstd zlib".split():
            assert f"======== {source} (= " in notices
        assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices


def test_the_source_rpm_has_what_its_build_needs(package, tmp_path):
    run("sh", "-c", f"rpm2cpio {package('*.src.rpm')} | cpio -id", cwd=tmp_path)
    source, agents = sorted(tmp_path.glob("*.tar.gz"))
    with tarfile.open(agents) as archive:
        assert archive.extractfile(f"agents/sonde-agentd-{MACHINE}").read() == AGENT.read_bytes()
    run("tar", "-xf", source, "--strip-components=1", cwd=tmp_path)
    assert "-o build/bin/sonde\n" in run("make", "--dry-run", "V=1", cwd=tmp_path)


@pytest.mark.timeout(600)
def test_a_clone_installs_and_records_over_ssh(tmp_path, sshd, workload):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    (tmp_path / ".gitconfig").write_text("[safe]\ndirectory = *\n")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    clone = tmp_path / "clone"
    run("git", "clone", "--depth=1", CHECKOUT.as_uri(), clone, env=environment)
    run("make", "install", "CFLAGS=-O0", f"PREFIX={tmp_path}/prefix", cwd=clone)
    shutil.rmtree(clone)
    assert_records(Sonde(tmp_path, tmp_path / "prefix/bin/sonde"), sshd, workload)


def test_the_client_is_linked_again_when_it_gains_an_agent():
    # A new name for the list of agents stands for a new list; no source has changed.
    settings = [f"BUILD={BUILD}", "V=1", f"EMBEDDED_OBJECT={BUILD}/embedded/new.o"]
    link = f"-o {BUILD}/bin/sonde\n"
    plan = run("make", "--dry-run", *settings, cwd=CHECKOUT)
    assert link in plan and "embedded/new.o" in plan
