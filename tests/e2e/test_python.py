"""CPython's frames. Debian's build is stripped; --matrix adds each version from conda-forge."""

import collections
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from driver import Folded
from machine import CHECKOUT, WORKLOADS

DEBIAN = "/usr/bin/python3"
MISSED = "[Python frames missed]"
NEVER_PREEMPTS = ["--via", "chrt --batch 0 setpriv --bounding-set -sys_nice"]
VERSIONS = [pytest.param(f"3.{minor}", marks=pytest.mark.matrix) for minor in range(6, 16)]


@pytest.fixture(params=["debian", *VERSIONS])
def python(request, conda):
    return DEBIAN if request.param == "debian" else conda(f"python@{request.param}") / "bin/python"


@pytest.fixture(scope="session")
def scripts(programs):
    return shutil.copytree(WORKLOADS / "python", programs / "python")


@functools.cache
def setting(python, name):
    script = f"import sysconfig; print(sysconfig.get_config_var({name!r}))"
    return subprocess.check_output([python, "-c", script], text=True).strip()


def line_of(script, mark):
    lines = (WORKLOADS / "python" / script).read_text().splitlines()
    return 1 + next(at for at, line in enumerate(lines) if line.endswith(f"# line: {mark}"))


def stacks_of(result, *options):
    """Without marks or the qualifiers that 3.11 adds to names."""
    stacks = Folded()
    for stack, weight in result.folded(*options).items():
        names = tuple(name.removesuffix("_[j]").rpartition("<locals>.")[2] for name in stack)
        stacks[names] = stacks.get(names, 0) + weight
    return stacks


def check_split(stacks, *callers):
    heavy, light = (stacks.through(*callers, name, "spin").total for name in ("heavy", "light"))
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.03)
    return heavy + light


def check_turns(result, least=0.9):
    stacks = stacks_of(result)
    assert check_split(stacks, "<module>", "main") > least * stacks.total
    assert result.summary()["complete_stacks"] >= 0.98
    top = result.rows()[0]
    assert (top["function"], top["module"]) == ("spin", "turns.py")


def test_the_layout_is_that_of_the_headers(python, workload):
    headers = Path(setting(python, "INCLUDEPY"))
    check = workload("python/layout.c", "-w", f"-I{headers}", f"-I{CHECKOUT}")
    script = """import ctypes, sys
if sys.version_info >= (3, 13):
    sys.stdout.buffer.write((ctypes.c_char * 2048).in_dll(ctypes.pythonapi, "_PyRuntime"))"""
    runtime = subprocess.check_output([python, "-c", script])
    done = subprocess.run([check], input=runtime, stdout=subprocess.PIPE)
    assert (done.returncode, done.stdout) == (0, b"")


def test_turns_of_a_millisecond_have_their_shares_and_lines(python, sonde, scripts):
    result = sonde.record("-F", 3001, "--", python, scripts / "turns.py", 1.2)
    check_turns(result)
    for function, marks in ("spin", ["loop", "sum"]), ("heavy", ["heavy"]):
        rows = sonde.json("annotate", result.path, function)["rows"]
        lines = {row["line"]: row["total_s"] for row in rows if row["total_s"]}
        expected = [lines[line_of("turns.py", mark)] for mark in marks]
        assert sum(expected) > 0.98 * sum(lines.values())


def test_an_interpreter_in_a_shared_library(python, sonde, scripts, workload):
    folder, version = Path(setting(python, "LIBDIR")), setting(python, "LDVERSION")
    library = folder / f"libpython{version}.so.1.0"
    if not library.exists():
        pytest.skip("this build has no shared library")
    headers = setting(python, "INCLUDEPY")
    program = workload("python/embed.c", f"-I{headers}", library, f"-Wl,-rpath,{folder}")
    home = f"PYTHONHOME={setting(python, 'prefix')}"
    check_turns(sonde.record("-F", 3001, "--env", home, "--", program, scripts / "turns.py", 1))


def test_an_ordinary_user_whose_agent_shares_a_busy_cpu(user_sonde, scripts, spawn, workload):
    spawn("taskset", "-c", 0, workload("split.c"), 60)
    command = ["--", DEBIAN, scripts / "turns.py", 1]
    check_turns(user_sonde.record("--via", "taskset -c 0", "-F", 3001, *command), least=0.6)


def test_the_ptrace_engine(python, sonde, scripts):
    result = sonde.record("--engine", "ptrace", "-F", 1999, "--", python, scripts / "turns.py", 1.5)
    check_turns(result)
    assert stacks_of(result).share(MISSED) < 0.02


def test_an_attach_to_a_container(python, sonde, scripts, spawn):
    jail = spawn("unshare", "-fp", "--mount-proc", python, scripts / "turns.py", 60)
    check_turns(sonde.record("-p", jail.pid, "-F", 3001, "-d", 1.5), least=0.8)


@pytest.mark.parametrize("policy", [[], NEVER_PREEMPTS])
def test_native_frames_are_under_their_own_callers(python, sonde, scripts, workload, policy):
    """A batch thread never preempts, so nearly all of the second agent's captures are late."""
    library = workload("python/extension.c", "-shared", "-fPIC")
    result = sonde.record(*policy, "--", python, scripts / "scenes.py", "native", 0.6, library)
    stacks = stacks_of(result)
    for leaf in "left", "right":
        callers = {
            name
            for stack in stacks.through(leaf)
            for name in stack
            if name.startswith("calls_") or name == MISSED
        }
        assert callers and callers <= {f"calls_{leaf}", MISSED}
    if policy:
        assert "many samples have [Python frames missed]" in result.recording.stderr
        return
    assert stacks.through("left").share("calls_left") > 0.97
    for stack in stacks.through("spin"):
        order = [stack.index(name) for name in ("native", "calls_back", "relay", "light", "spin")]
        assert order == sorted(order)
    assert stacks.share("spin") > 0.05


@pytest.mark.parametrize(
    "agent, program", [([], []), (NEVER_PREEMPTS, []), ([], ["chrt", "--fifo", 2])]
)
def test_a_system_call_is_under_its_own_caller(sonde, scripts, agent, program):
    """The second agent, and the third beside a real-time program, get the CPU only at a nap."""
    command = [*program, DEBIAN, scripts / "scenes.py", "hasty", 0.3]
    stacks = stacks_of(sonde.record(*agent, "-F", 3001, "--", *command))
    drawing = Folded({s: t for s, t in stacks.items() if "getrandom" in "".join(s)})
    assert drawing.total > 0.01e6 and not drawing.through("naps")
    assert agent or program or drawing.share("draws") > 0.9


@pytest.mark.exclusive
def test_a_real_time_program_that_keeps_its_cpu_holds_nothing_up(sonde, scripts, spawn):
    if len(cpus := os.sched_getaffinity(0)) < 2:
        pytest.skip("it takes a second CPU")
    hog = ["taskset", "-c", max(cpus), "chrt", "--fifo", 2, DEBIAN, scripts / "scenes.py"]
    process = spawn(*hog, "stuck", 0, stdout=subprocess.PIPE)
    process.stdout.readline()
    result = sonde.record("-p", process.pid, "-d", 0.2, "--no-finalize", deadline=15)
    process.kill()
    assert result.summary()["finished"] and stacks_of(result).share(MISSED) > 0.9


def test_each_thread_has_its_frames_and_its_waits_for_the_gil(python, sonde, scripts):
    result = sonde.record("--", python, scripts / "scenes.py", "contend", 0.8)
    stacks = stacks_of(result)
    assert min(stacks.share("first", "heavy"), stacks.share("second", "light")) > 0.2
    assert not stacks.through("first", "light") and not stacks.through("second", "heavy")

    waits = stacks_of(result, "--metric", "wait")
    gil = waits.through("[waiting for the GIL]")
    assert gil.through("spin", "[waiting for the GIL]").total > 0.4e6
    assert waits.through("napper").total - gil.through("napper").total > 0.4e6
    assert gil.through("in_threads").total < waits.through("in_threads").total / 2
    (lock,) = (row for row in result.rows("locks") if row["kind"] == "gil")
    assert (lock["lock"], lock["caller"]) == ("GIL", "spin")
    assert lock["wait_s"] == pytest.approx(gil.total / 1e6, rel=0.05)
    assert any((row["object"], row["caller"]) == ("GIL", "spin") for row in result.rows("waits"))


def test_forked_children_have_frames_from_their_start(python, sonde, scripts):
    stacks = stacks_of(sonde.record("--", python, scripts / "scenes.py", "forks", 0.4))
    assert stacks.through("spin").share("parent", "child", "main") == 1
    assert stacks.through("child").total > 0.35e6


def test_code_at_a_reused_address_has_its_own_name(python, sonde, scripts):
    stacks = stacks_of(sonde.record("--", python, scripts / "scenes.py", "churn", 0.6))
    assert min(stacks.share("odd", "heavy"), stacks.share("eve", "light")) > 0.1
    assert not stacks.through("odd", "light") and not stacks.through("eve", "heavy")


def test_generators_coroutines_and_names_beyond_ascii(python, sonde, scripts):
    stacks = stacks_of(sonde.record("--", python, scripts / "scenes.py", "suspended", 0.4))
    assert stacks.through("heavy").share("coroutine", "producer", "heavy") == 1
    assert stacks.through("light").share("coroutine", "größe_測定", "<lambda>", "light") == 1


@pytest.mark.parametrize("depth", [500, 3000])
def test_deep_recursion_is_whole_or_says_that_it_is_not(python, sonde, scripts, depth):
    stacks = stacks_of(sonde.record("--", python, scripts / "scenes.py", "deep", 0.3, depth))
    spinning = stacks.through("descend", "main", "heavy", "spin")
    assert spinning.total > 0.1e6
    for stack in spinning:
        assert stack.count("descend") == depth + 1 or stack[1] == "[truncated]"
        assert stack.count("descend") >= min(depth, 1000) / 2


def test_an_attach_has_frames_from_its_first_sample(sonde, scripts, spawn):
    process = spawn(DEBIAN, scripts / "scenes.py", "stuck", 0, stdout=subprocess.PIPE)
    process.stdout.readline()
    stacks = stacks_of(sonde.record("-p", process.pid, "-F", 4999, "-d", 0.2))
    assert stacks.share("busy", "spin") > 0.8 and stacks.through(MISSED).total < 1000


def test_stacks_shows_every_thread(python, sonde, scripts, spawn):
    process = spawn(python, scripts / "scenes.py", "stuck", 0, stdout=subprocess.PIPE)
    process.stdout.readline()
    groups = sonde.json("stacks", "-p", process.pid)["groups"]
    frames = {
        frame["function"].rpartition(".")[2]: frame for group in groups for frame in group["stack"]
    }
    assert {"locked_out", "reading", "busy", "spin", "in_threads"} <= set(frames)
    assert frames["locked_out"]["file"] == str(scripts / "scenes.py")
    assert frames["locked_out"]["line"] == line_of("scenes.py", "acquire")


def check_native_with_one_notice(result, words, allowed=0):
    (notice,) = (text for text in result.summary()["notices"] if "frames" in text)
    assert words in notice and "native frames only" in notice
    stacks = result.folded()
    late = [weight for stack, weight in stacks.items() if "_[j]" in "".join(stack)]
    assert sum(late) <= allowed * stacks.total


@pytest.mark.parametrize(
    "flags, words",
    [
        (["-DVERSION=0x036300f0"], "Python 3.99,"),
        (["-DVERSION=0x030e00f0"], "Python 3.14,"),
        (["-DVERSION=0x030c00a1"], "a pre-release"),
        (["-DVERSION=0x030b00f0", "-Wl,--defsym=_Py_NegativeRefcount=Py_Version"], "a debug build"),
        (["-DVERSION=0x030b00f0", "-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"], "32-bit"),
    ],
)
def test_an_unknown_build_has_native_stacks(sonde, workload, tmp_path, flags, words):
    program = shutil.copy(workload("python/impostor.c", "-rdynamic", *flags), tmp_path / "python3")
    result = sonde.record("--", program)
    check_native_with_one_notice(result, words)
    assert result.folded().share("main", "_PyEval_EvalFrameDefault") > 0.8


@pytest.mark.matrix
@pytest.mark.parametrize(
    "package, words", [("python@2.7", "before 3.6"), ("python-freethreading@3.14", "free-threaded")]
)
def test_other_real_builds_have_native_stacks(sonde, conda, package, words):
    result = sonde.record("--", conda(package) / "bin/python", "-c", "sum(range(10**7))")
    check_native_with_one_notice(result, words)


def test_memory_that_may_not_be_read_gives_native_stacks(user_sonde, scripts):
    result = user_sonde.record("--", DEBIAN, scripts / "scenes.py", "hidden", 0.8)
    check_native_with_one_notice(result, "its memory may not be read", allowed=0.4)
    assert result.folded().share("_PyEval_EvalFrameDefault") > 0.6


def test_native_programs_do_not_wake_the_agent(sonde, workload):
    """Not even once a Python that came before them has ended."""
    script = f"""{DEBIAN} -c pass; {workload("split.c")} 3
turns() {{ cat /proc/$PPID/task/*/schedstat | awk '{{sum += $3}} END {{print sum}}'; }}
before=$(turns); {workload("split.c")} 1; echo $(($(turns) - before))"""
    result = sonde.record("-F", 1999, "--", "sh", "-c", script)
    assert 0 <= int(result.recording.stdout.split()[-1]) < 1000


@pytest.mark.matrix
def test_a_pytest_run_agrees_with_py_spy(sonde, conda, tmp_path):
    sonde.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    (tmp_path / "test_many.py").write_text(
        "import pytest\n@pytest.mark.parametrize('n', range(4000))\ndef test_it(n): assert n >= 0\n"
    )
    command = [DEBIAN, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_many.py"]
    result = sonde.record("--", *command)
    assert result.summary()["complete_stacks"] >= 0.98
    ours = stacks_of(result)
    assert ours.share(MISSED) < 0.02
    options = ["--format", "raw", "--nolineno", "--rate", "250", "-o", "spy.txt"]
    spy = [conda("py-spy") / "bin/py-spy", "record", *options, "--", *command]
    subprocess.run(spy, cwd=tmp_path, env=sonde.environment, stdout=subprocess.DEVNULL, timeout=200)
    theirs = Folded.parse((tmp_path / "spy.txt").read_text())

    def shares(stacks, root, name_of):
        """Of the time in pytest itself, and not in the interpreter's start or end."""
        totals, stacks = collections.Counter(), stacks.through(root)
        for stack, weight in stacks.items():
            totals.update(dict.fromkeys(map(name_of, stack), weight / stacks.total))
        return totals

    mine = shares(ours, "console_main", lambda name: name.rpartition(".")[2])
    root = "console_main (_pytest/config/__init__.py)"
    top = shares(theirs, root, lambda name: name.partition(" (")[0]).most_common(40)
    assert len(top) == 40
    for name, share in top:
        assert mine[name] == pytest.approx(share, abs=0.08), name


def test_native_frames_alone_on_request(sonde):
    script = "for number in range(3000000): number * number"
    folded = sonde.record("--native", "--", DEBIAN, "-c", script).folded()
    assert folded.share("_PyEval_EvalFrameDefault") > 0.5
    assert not any(name.endswith("_[j]") for stack in folded for name in stack)


def test_packages_are_told_apart(sonde, public_path):
    for name in "one", "two":
        (public_path / name).mkdir()
        (public_path / name / "__init__.py").write_text("for n in range(2000000): pass")
    result = sonde.record("--cwd", public_path, "--", DEBIAN, "-B", "-c", "import one, two")
    assert {row["module"] for row in result.rows()} >= {"one/__init__.py", "two/__init__.py"}


def test_a_busy_interpreter_has_its_frames_in_a_whole_system(sonde, scripts, spawn):
    program = spawn(DEBIAN, scripts / "turns.py", 60)
    result = sonde.record("-a", "-d", 2)
    assert stacks_of(result, "--pid", program.pid).share("spin") > 0.5
