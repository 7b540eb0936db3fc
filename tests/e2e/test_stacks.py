"""Stacks are whole and true, or marked as truncated, whatever built the program."""

import platform
import subprocess

import pytest

from driver import Folded
from machine import WORKLOADS

STACKS = WORKLOADS / "stacks"
CHAIN = ("main", "outer", "hot")
NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
X86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the fixture is x86-64 code")


@pytest.fixture
def shapes(workload):
    def build(*flags, hot=STACKS / "hot.c", **options):
        return workload("stacks/shapes.c", hot, STACKS / "bare.S", *flags, **options)

    return build


def user_stacks(result):
    """Without the process and the kernel's frames. Time that has no user frame is left out."""
    stacks = Folded()
    for stack, weight in result.folded().items():
        frames = tuple(frame for frame in stack[1:] if not frame.endswith("_[k]"))
        if frames and frames[-1] not in ("[unsampled]", "[kernel]", "[truncated]"):
            stacks[frames] = stacks.get(frames, 0) + weight
    return stacks


def under(stacks, leaf):
    """The stacks that end in that function, which must have taken much of the time."""
    found = Folded({stack: weight for stack, weight in stacks.items() if stack[-1] == leaf})
    assert found.total > 0.5 * stacks.total, stacks
    return found


def assert_whole(result, *chain, root="_start"):
    for stack in under(user_stacks(result), chain[-1]):
        assert root in stack[0] and stack[-len(chain) :] == chain, stack


@pytest.mark.parametrize(
    "cc, flags",
    [
        ("gcc", ["-fuse-ld=bfd", "-no-pie"]),
        ("gcc", ["-fuse-ld=gold"]),
        ("gcc", ["-fuse-ld=mold"]),
        ("clang", ["-fuse-ld=lld"]),
        ("gcc", ["-static"]),
        ("gcc", ["-Wl,--no-eh-frame-hdr"]),
        ("gcc", [*NO_TABLES]),
        ("gcc", [*NO_TABLES, "-gz"]),
        ("gcc", [*NO_TABLES, "-Wl,--compress-debug-sections=zstd"]),
        ("gcc", [*NO_TABLES, "-g0", "-fno-omit-frame-pointer"]),
        ("gcc", [*NO_TABLES, "-g0", "-fno-omit-frame-pointer", "-O0"]),
        ("gcc", [*NO_TABLES, "-g0"]),
        ("gcc", ["-DLOCALS=4096"]),
        ("musl-gcc", []),
        ("musl-gcc", ["-static"]),
        pytest.param("gcc", ["-m32", "-idirafter/usr/include/x86_64-linux-gnu"], marks=X86_64),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value),
)
def test_every_way_of_building_gives_the_same_stack(sonde, shapes, cc, flags):
    assert_whole(sonde.record("--", shapes(*flags, cc=cc), "plain"), *CHAIN)


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_a_leaf_in_a_library(sonde, shapes, workload, linker):
    library = workload("stacks/hot.c", "-shared", "-fPIC", f"-fuse-ld={linker}")
    assert_whole(sonde.record("--", shapes(hot=library), "plain"), *CHAIN)


def test_a_stripped_program_with_only_frame_pointers(sonde, shapes):
    program = shapes(*NO_TABLES, "-s", "-fno-omit-frame-pointer")
    stacks = user_stacks(sonde.record("--", program, "plain"))
    named = user_stacks(sonde.record("--", shapes(), "plain"))
    assert len(max(stacks, key=stacks.get)) == len(max(named, key=named.get))
    assert stacks.share("[truncated]") < 0.02


@pytest.mark.parametrize("size", [32 << 10, 256 << 10])
def test_large_locals_give_no_false_root(sonde, shapes, size):
    result = sonde.record("--", shapes(f"-DLOCALS={size}"), "plain")
    for stack in under(user_stacks(result), "hot"):
        whole = stack[0] == "_start" and stack[-3:] == CHAIN
        assert whole or stack == ("[truncated]", "outer", "hot")


def test_deep_recursion_keeps_its_inner_frames(sonde, shapes):
    result = sonde.record("--", shapes(), "recursion")
    for stack in under(user_stacks(result), "hot"):
        assert stack[0] == "[truncated]" and set(stack[1:-1]) == {"recurse"} and len(stack) > 400
    assert result.summary()["truncated"]["window"] > 0


@pytest.mark.parametrize("leaf", ["bare_leaf", "bare_scratch"])
def test_assembly_with_no_cfi(sonde, shapes, leaf):
    assert_whole(sonde.record("--", shapes(), leaf), "main", "outer", leaf)


@X86_64
def test_cfi_that_returns_its_own_frame(sonde, shapes):
    stacks = user_stacks(sonde.record("--", shapes(), "own_caller"))
    assert list(under(stacks, "own_caller")) == [("[truncated]", "own_caller")]


@pytest.mark.parametrize("cc", ["gcc", "musl-gcc"])
def test_a_thread_starts_at_clone(sonde, shapes, cc):
    result = sonde.record("--", shapes("-static", cc=cc), "thread")
    assert_whole(result, "thread_main", "outer", "hot", root="clone")


@pytest.mark.parametrize("cc", ["gcc", "musl-gcc"])
def test_nested_signal_handlers(sonde, shapes, cc):
    result = sonde.record("--", shapes("-static", cc=cc), "signal")
    assert_whole(result, "inner_handler", "hot")
    for stack in under(user_stacks(result), "hot"):
        assert stack[stack.index("main") + 1] == "outer"
        for handler in ("outer_handler", "inner_handler"):
            assert stack[stack.index(handler) - 1] in ("__restore_rt", "__kernel_rt_sigreturn")


@pytest.mark.parametrize("cc", ["gcc", "musl-gcc"])
def test_the_return_from_a_handler_is_named(sonde, workload, cc):
    stacks = sonde.record("--", workload("stacks/raise.c", "-static", cc=cc)).folded()
    returns = [stack for stack in stacks if any("sys_rt_sigreturn" in frame for frame in stack)]
    assert any({"__restore_rt", "__kernel_rt_sigreturn"} & set(stack) for stack in returns)
    assert not any("+0x" in frame for stack in returns for frame in stack)


def test_a_handler_on_its_own_stack(sonde, shapes):
    result = sonde.record("--", shapes("-static"), "altstack")
    for stack in under(user_stacks(result), "hot"):
        assert stack[0] == "[truncated]" and "kill" in stack[1] and "outer_handler" in stack
    assert result.summary()["truncated"]["other_stack"] > 0


def test_a_context_starts_at_its_trampoline(sonde, shapes):
    result = sonde.record("--", shapes("-static"), "context")
    assert_whole(result, "coroutine", "hot", root="context")


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_the_vdso_and_the_plt_reach_main(sonde, shapes, linker):
    stacks = user_stacks(sonde.record("--", shapes(f"-fuse-ld={linker}"), "vdso"))
    assert stacks.share("main", "outer") > 0.95
    assert not any("clock_gettime" in "".join(stack) for stack in stacks.through("[truncated]"))


@X86_64
@pytest.mark.parametrize("shape", ["generated", "generated_leaf"])
@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_generated_code_keeps_its_native_callers(sonde, shapes, shape, flag):
    stacks = user_stacks(sonde.record("--", shapes(flag), shape))
    generated = Folded({stack: time for stack, time in stacks.items() if "_[j]" in stack[-1]})
    assert generated.total > 0.5 * stacks.total
    assert generated.share("main", "outer") > 0.98
    assert all(stack[-2] in ("outer", "[truncated]") for stack in generated)


@pytest.mark.parametrize("flags", ["", "-s -w"])
def test_go(sonde, tmp_path, tmp_path_factory, flags):
    environment = {**sonde.environment, "GOCACHE": str(tmp_path_factory.getbasetemp() / "go")}
    command = ["go", "build", f"-ldflags={flags}", "-o", tmp_path / "chain", STACKS / "chain.go"]
    subprocess.run(command, check=True, env=environment)
    result = sonde.record("--", tmp_path / "chain")
    assert_whole(result, "runtime.main", "main.main", "main.outer", "main.hot", root="goexit")


def test_the_scheduler_of_go_starts_at_mcall(sonde, tmp_path, tmp_path_factory):
    environment = {**sonde.environment, "GOCACHE": str(tmp_path_factory.getbasetemp() / "go")}
    command = ["go", "build", "-o", tmp_path / "yield", STACKS / "yield.go"]
    subprocess.run(command, check=True, env=environment)
    stacks = user_stacks(sonde.record("--", tmp_path / "yield")).through("runtime.schedule")
    assert stacks.share("runtime.mcall") > 0.5 and stacks.share("[truncated]") < 0.02


@X86_64
@pytest.mark.parametrize(
    "shape, chain, root",
    [
        ("plain", CHAIN, "_start"),
        ("thread", ("thread_main", "outer", "hot"), "clone"),
        ("signal", ("inner_handler", "hot"), "_start"),
        ("context", ("coroutine", "hot"), "context"),
    ],
)
def test_the_c_library_of_centos_7(sonde, shapes, conda, shape, chain, root):
    sysroot = conda("sysroot_linux-64") / "x86_64-conda-linux-gnu" / "sysroot"
    program = shapes(
        f"--sysroot={sysroot}",
        f"-B{sysroot}/usr/lib64",
        f"-L{sysroot}/usr/lib64",
        f"-Wl,--dynamic-linker={sysroot}/lib64/ld-linux-x86-64.so.2,-rpath={sysroot}/lib64",
    )
    assert_whole(sonde.record("--", program, shape), *chain, root=root)


def test_short_lived_processes_are_whole(sonde):
    result = sonde.record("--", "bash", "-c", "for i in {1..300}; do x=$(ls /); done")
    summary = result.summary()
    # A fault on a new page of stack leaves the kernel nothing to copy.
    faults = summary["truncated"].get("unreadable", 0)
    assert sum(summary["truncated"].values()) - faults <= 0.01 * summary["samples"]
