"""Names in the kernel, and debug files that only a container has."""

import shutil
import subprocess

import pytest

from live import TALKING


def test_a_bpf_program_is_named(sonde, workload, sysctl):
    sysctl("net.core.bpf_jit_enable", 1)
    sysctl("net.core.bpf_jit_kallsyms", 1)
    result = sonde.record("--", workload("collect/filter.c"), status=None)
    if result.recording.returncode == 77:
        pytest.skip("this machine does not allow loading and running a BPF program")
    hottest = result.rows()[0]
    assert hottest["function"].endswith("_slow_filter") and hottest["module"] == "[bpf]"
    assert result.folded().share("main", "syscall") > 0.9


def test_hidden_addresses_make_one_frame(sonde, sysctl):
    sysctl("kernel.kptr_restrict", 2)
    result = sonde.record("--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=10k")
    frames = [[frame for frame in stack if frame.endswith("_[k]")] for stack in result.folded()]
    assert {tuple(kernel) for kernel in frames if kernel} == {("[kernel]_[k]",)}


def test_a_debug_file_inside_the_processs_own_root(sonde, spawn, workload, public_path):
    whole, stripped = workload("split.c"), public_path / "stripped"
    debug = shutil.copy(whole, sonde.directory / "only-inside.debug")
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", whole, stripped], check=True)
    inside = public_path / "inside"
    inside.mkdir()
    script = f"mount -t tmpfs none {inside}; mv {stripped} {debug} {inside}; echo; exec {inside}/s*"
    container = spawn("unshare", "--mount", "sh", "-c", f"{script} 60", **TALKING)
    if not container.stdout.readline():
        pytest.skip("this machine does not allow new namespaces")
    folded = sonde.record("-p", container.pid, "-d", 0.5).folded()
    assert folded.share("main", "outer_a", "hot_a") > 0.5
