"""Java frames: Debian's JDK, and with --matrix those of conda-forge."""

import collections
import functools
import os
import platform
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from java import SOURCES, Jdk, conda_home, line_of, unmarked

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 only")

DEBIAN = 17
VERSIONS = [DEBIAN, *(pytest.param(n, marks=pytest.mark.matrix) for n in (8, 11, 21, 25))]
PATH_A = ("Split.main", "Split.run", "Split.outerA", "Split.hotA")
PATH_B = ("Split.main", "Split.run", "Split.outerB", "Split.hotB")


@pytest.fixture(scope="session")
def jdks(conda, programs):
    @functools.cache
    def get(version):
        home = Path(f"/usr/lib/jvm/java-{DEBIAN}-openjdk-amd64")
        home = home if version == DEBIAN else conda_home(conda(f"openjdk@{version}"))
        return Jdk(version, home, programs / f"java{version}").build()

    return get


@pytest.fixture(params=VERSIONS)
def jdk(request, jdks):
    return jdks(request.param)


@pytest.fixture
def debian(jdks):
    return jdks(DEBIAN)


@pytest.fixture
def start(spawn):
    """start(WORD...) is a JVM that has said that it is ready."""

    def started(*command, **options):
        process = spawn(*command, stdout=subprocess.PIPE, text=True, **options)
        assert process.stdout.readline() == "ready\n"
        return process

    return started


def check_split(result, tolerance=0.03):
    stacks = unmarked(result.folded())
    a, b = stacks.through(*PATH_A).total, stacks.through(*PATH_B).total
    assert a / (a + b) == pytest.approx(0.75, abs=tolerance)
    assert a + b >= 0.98 * (stacks.through("Split.hotA").total + stacks.through("Split.hotB").total)
    assert stacks.through("JavaMain").through(*PATH_A).total == a
    assert result.summary()["complete_stacks"] >= 0.98


def stacks_by_thread(sonde, pid):
    groups = sonde.json("stacks", "-p", pid)["groups"]
    return {thread["name"]: group["stack"] for group in groups for thread in group["threads"]}


def functions(stack):
    return [frame["function"] for frame in stack]


@pytest.mark.parametrize("mode", ["-Xmixed", "-Xint"])
def test_split_in_a_running_jvm(sonde, jdk, start, mode):
    # With -Xrs, the signal that starts the attach protocol would end the JVM.
    process = start(*jdk.java(mode, "-Xrs", "Split", 60))
    result = sonde.record("-p", process.pid, "-d", 1.5, "-F", 2000)
    check_split(result)
    assert process.poll() is None
    if mode == "-Xint":
        assert unmarked(result.folded()).share("Split.hotA", "Split.mix") > 0.1
    rows = result.rows("hotspots", "--group-by", "function,file,line")
    hottest = next(row for row in rows if row["function"] == "Split.hotA")
    assert (hottest["file"], hottest["line"]) == ("Split.java", line_of("Split.java", "hotA's"))


@pytest.mark.parametrize("compiler", ["-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
def test_inlined_methods(sonde, jdk, start, compiler):
    inline = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=inline,Split::hot*"]
    process = start(
        *jdk.java(compiler, "-Xbatch", "-XX:CompileThreshold=200", *inline, "Split", 60)
    )
    result = sonde.record("-p", process.pid, "-d", 0.6, "-F", 4000)
    check_split(result, tolerance=0.05)
    assert result.folded().share("Split.hotA_[i]") > 0.4


def test_a_launched_jvm_is_named_to_its_end(sonde, debian):
    result = sonde.record("--", *debian.java("Split", 0.7))
    check_split(result, tolerance=0.05)
    assert unmarked(result.folded()).share("[unknown Java code]") < 0.03
    own = result.rows("hotspots", "--own-code", "--focus", "^Split[.]main$")
    assert all(row["function"].startswith("Split") for row in own if row["self_s"])


def test_as_an_ordinary_user_under_ptrace(user_sonde, account, debian, start):
    process = start(*debian.java("Split", 60), user=account)
    result = user_sonde.record("--engine", "ptrace", "-p", process.pid, "-d", 2)
    check_split(result, tolerance=0.1)


def test_in_a_container_whose_jvm_has_been_upgraded(sonde, debian, start, tmp_path):
    server = debian.home / "lib/server"
    copy = shutil.copytree(server, tmp_path / "server", symlinks=True)
    script = f'mount --bind {copy} {server} && exec "$@"'
    unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"]
    (jvm,) = psutil.Process(start(*unshare, *debian.java("Split", 60)).pid).children()
    (copy / "libjvm.so").unlink()
    result = sonde.record("-p", jvm.pid, "-d", 1, "-F", 2000)
    check_split(result, tolerance=0.05)
    assert "main" in {row["thread"] for row in result.rows("threads")}


WAITS = {
    "blocked at a monitor": "Scenes.enterMonitor",
    "waiting for a signal": "Scenes.awaitSignal",
    "parked à l'écart ☃": "Scenes.park",
    "napping over and over": "Scenes.nap",
    "reading from a pipe": "Scenes.readPipe",
    "asleep in native code": "Scenes.sleepNatively",
    "asleep in outdated code": "Scenes.outliveAssumption",
}


def test_waits_and_threads(sonde, jdk, start):
    flags = ["-Xbatch", "-XX:-TieredCompilation", "-XX:+UseG1GC", "-XX:CompileThreshold=2000"]
    process = start(*jdk.java(*flags, "Scenes", "waits", 60, jdk.library))
    result = sonde.record("-p", process.pid, "-d", 0.7)
    for thread, method in WAITS.items():
        stacks = unmarked(result.folded("--metric", "wait", "--thread", thread))
        assert stacks.through("start_thread").through(method).total > 0.3e6, thread

    stacks = stacks_by_thread(sonde, process.pid)
    for thread in WAITS.keys() - {"napping over and over"}:
        assert {WAITS[thread], "java.lang.Thread.run"} <= set(functions(stacks[thread]))
    deoptimised = functions(stacks["asleep in outdated code"]).index("Scenes.assume")
    frame, caller = stacks["asleep in outdated code"][deoptimised:][:2]
    assert (frame["file"], frame["line"]) == ("Scenes.java", line_of("Scenes.java", "assume's"))
    assert caller["function"] == "Scenes.outliveAssumption"
    assert {"main", "VM Thread", "C2 CompilerThread0", "VM Periodic Task Thread"} <= set(stacks)
    assert any(re.match(r"GC Thread#0|Gang worker#0 \(Parallel GC Threads\)", n) for n in stacks)


def test_waits_are_charged_to_the_programs_own_methods(sonde, debian, start):
    process = start(*debian.java("Scenes", "waits", 60, debian.library))
    result = sonde.record("-p", process.pid, "-d", 0.3)
    own = result.rows("hotspots", "--own-code", "--metric", "wait")
    charged = {row["function"] for row in own if row["self_s"] > 0.1}
    callers = {row["caller"] for row in result.rows("waits")}
    for method in "Scenes.enterMonitor", "Scenes.awaitSignal", "Scenes.park", "Scenes.readPipe":
        assert method in charged and method in callers


@pytest.mark.parametrize("mode", ["-Xmixed", "-Xint"])
def test_jni_both_ways(sonde, jdk, mode):
    command = jdk.java(mode, "Scenes", "jni", 0.7, jdk.library)
    stacks = unmarked(sonde.record("-F", 2000, "--", *command).folded())
    crossed = stacks.through("Scenes.main").through("Scenes.crossOver", "Java_Scenes_crossOver")
    assert crossed.through("churn").total >= 0.95 * stacks.through("churn").total > 0
    back = crossed.through("call_stub", "Scenes.comeBack")
    assert back.total >= 0.95 * stacks.through("Scenes.comeBack").total > 0


CALLERS = {
    "Scenes.repeat": {"Scenes.main"},
    "Scenes.fail": {"Scenes.fail", "Scenes.recover"},
    **{
        f"Scenes.{method}": {"Scenes.mixture"}
        for method in ("copy", "hash", "dispatch", "recover", "trigonometry", "allocate")
    },
}


@pytest.mark.parametrize("mode", ["-Xmixed", "-Xint"])
def test_stubs_exceptions_and_calls_into_the_jvm(sonde, jdk, mode):
    result = sonde.record("-F", 4000, "--", *jdk.java(mode, "Scenes", "mixture", 1.5))
    stacks = unmarked(result.folded())
    # Java 25 starts up in a frame that outruns the first stack copies.
    cut = [s for s in stacks.through("[truncated]") if "Threads::create_vm" not in "".join(s)]
    assert sum(map(stacks.get, cut)) <= 0.02 * stacks.total
    for stack in stacks:
        for caller, callee in zip(stack, stack[1:]):
            assert caller == "[truncated]" or caller in CALLERS.get(callee, {caller}), stack
    rooted = stacks.through("Scenes.main")
    assert rooted.through("Scenes.recover", "Scenes.fail", "Scenes.fail")
    assert any("multi_allocate" in frame for s in rooted.through("Scenes.allocate") for frame in s)
    if mode == "-Xmixed":
        assert any(re.match(r"jbyte_\w*arraycopy", s[-1]) for s in rooted.through("Scenes.copy"))


def test_recycled_classes_and_code_get_no_wrong_names(sonde, jdk):
    command = jdk.java("-Xbatch", "-Xmx32m", "-XX:+UseSerialGC", "Scenes", "recycle", 2)
    stacks = unmarked(sonde.record("-F", 2000, "--", *command).folded())
    for right, wrong in ("Fore", "Back"), ("Back", "Fore"):
        via = stacks.through(f"Scenes.via{right}")
        assert via.through(f"Scenes${right}.applyAsLong")
        assert not via.through(f"Scenes${wrong}.applyAsLong")


def test_javac(sonde, debian, tmp_path):
    sources = [SOURCES / "Scenes.java", SOURCES / "Split.java"]
    result = sonde.record("--", debian.home / "bin/javac", "-d", tmp_path, *sources)
    assert result.summary()["complete_stacks"] >= 0.98
    assert unmarked(result.folded()).share("com.sun.tools.javac.main.JavaCompiler.compile") > 0.1


def regions(pid):
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, rights, *_, last = line.split()
        yield *(int(bound, 16) for bound in span.split("-")), rights, last


def test_an_unknown_version_gets_native_stacks_and_one_notice(sonde, debian, start):
    process = start(*debian.java("Split", 60))
    base, *_, path = next(r for r in regions(process.pid) if r[-1].endswith("libjvm.so"))
    symbols = subprocess.check_output(["nm", path], text=True)
    offset = re.search(r"(\w+) . _ZN19Abstract_VM_Version17_vm_major_versionE", symbols)[1]
    with open(f"/proc/{process.pid}/mem", "r+b", 0) as memory:
        os.pwrite(memory.fileno(), bytes([99]), base + int(offset, 16))
    result = sonde.record("-p", process.pid, "-d", 0.3)
    check_native_only(result, "not one that Sonde knows")
    assert result.folded("--metric", "wait").through("JLI_Launch")


def check_native_only(result, reason):
    (notice,) = re.findall(r"^sonde: .*native frames only.*", result.recording.stderr, re.M)
    assert reason in notice
    assert result.summary()["samples"] and "[java]" not in {r["module"] for r in result.rows()}


@pytest.mark.matrix
def test_java_7_is_unknown(sonde, jdks):
    check_native_only(sonde.record("--", *jdks(7).java("Split", 0.3)), "not one that Sonde knows")


def test_memory_that_may_not_be_read(user_sonde, debian):
    hidden = ["env", f"LD_PRELOAD={debian.library}", "HIDE_MEMORY=1"]
    result = user_sonde.record("--", *hidden, *debian.java("Split", 0.2))
    check_native_only(result, "may not be read")


def test_ruined_memory_neither_crashes_nor_hangs(sonde, debian, start):
    process = start(*debian.java("Scenes", "waits", 60, debian.library))
    process.send_signal(signal.SIGSTOP)
    chance = random.Random(8)
    small = [r for r in regions(process.pid) if r[2][1] == "w" and r[1] - r[0] < 16 << 20]
    spans = [r for r in small if r[-1] == "0" or r[-1].endswith(".jsa")]
    named = []
    with open(f"/proc/{process.pid}/mem", "r+b", 0) as memory:
        for density in 0.001, 0.01, 0.1:
            for low, high, *_ in spans:
                words = memoryview(bytearray(os.pread(memory.fileno(), high - low, low))).cast("Q")
                for _ in range(int(len(words) * density) if words[0] or words[-1] else 0):
                    at, other = chance.randrange(len(words)), chance.randrange(len(words))
                    words[at] = words[other] if at % 2 else chance.getrandbits(64)
                os.pwrite(memory.fileno(), words, low)
            report = sonde.json("stacks", "-p", process.pid)
            assert report["threads"] == psutil.Process(process.pid).num_threads()
            named += [f for g in report["groups"] for f in g["stack"] if f["module"] == "[java]"]
    assert named


@pytest.mark.matrix
@pytest.mark.parametrize(
    "version, flags",
    [
        (8, "-XX:+UseConcMarkSweepGC -XX:-UseCompressedOops"),
        (11, "-XX:+PreserveFramePointer -XX:-UsePerfData"),
        (17, "-XX:TieredStopAtLevel=1 -XX:-UseCompressedClassPointers"),
        (21, "-XX:+UseShenandoahGC -XX:-SegmentedCodeCache"),
        (25, "-XX:+UseZGC"),
        (25, "-XX:+UseCompactObjectHeaders"),
    ],
)
def test_other_flags(sonde, jdks, start, version, flags):
    process = start(*jdks(version).java(*flags.split(), "Split", 60))
    result = sonde.record("-p", process.pid, "-d", 1.5, "-F", 2000)
    check_split(result)
    assert "ZGC" in flags or "main" in {row["thread"] for row in result.rows("threads")}


@pytest.mark.matrix
@pytest.mark.parametrize("version", [21, 25])
def test_virtual_threads(sonde, jdks, version):
    stacks = unmarked(sonde.record("--", *jdks(version).java("Virtual", 2)).folded())
    fresh = stacks.through("Virtual.fresh", "Virtual.work")
    assert fresh.share("java.util.concurrent.ForkJoinWorkerThread.run") > 0.98
    resumed = stacks.through("Virtual.descend", "Virtual.work")
    assert resumed.total > 0.5 * fresh.total and resumed.share("[truncated]") == 1


def shares(stacks):
    """Each method's part of the samples, as the innermost frame and as any frame."""
    own, total = collections.Counter(), collections.Counter()
    for stack, weight in stacks:
        own[stack[0]] += weight
        total.update(dict.fromkeys(stack, weight))
    return [{name: weight / own.total() for name, weight in c.most_common()} for c in (own, total)]


@pytest.mark.matrix
def test_javac_agrees_with_jfr(sonde, jdks, tmp_path):
    jdk, flight = jdks(21), tmp_path / "javac.jfr"
    flags = [
        f"-XX:StartFlightRecording=filename={flight},settings=none,"
        "+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=1ms",
        "-XX:FlightRecorderOptions=stackdepth=1024",
    ]
    result = sonde.record("--", *jdk.javac_on_xerces(tmp_path, *flags), deadline=200)
    assert result.summary()["complete_stacks"] >= 0.98
    javac = "com.sun.tools.javac.main.JavaCompiler.compile"
    method = re.compile(r"[\w$]+(\.[\w$<>]+)+")
    # JFR samples a thread only while it runs a Java method, and names lambdas' classes its own way.
    ours = [
        ([f for f in reversed(s) if method.fullmatch(f) and "$$Lambda" not in f], weight)
        for s, weight in unmarked(result.folded()).through(javac).items()
        if method.fullmatch(s[-1])
    ]
    printing = [jdk.home / "bin/jfr", "print", "--stack-depth", "1024", flight]
    events = subprocess.check_output(printing, text=True).split("jdk.ExecutionSample")
    theirs = [(re.findall(r"^ +([\w$.<>]+)\(", e, re.M), 1) for e in events if javac in e]
    (own, total), (jfr_own, jfr_total) = shares(ours), shares(theirs)
    for name in list(jfr_own)[:12]:
        print(f"{own.get(name, 0):.3f} {jfr_own[name]:.3f} {name}")
    for name in list(jfr_total)[:400:12]:
        print(f"{total.get(name, 0):.3f} {jfr_total[name]:.3f} {name}")
    for name in *list(own)[:10], *list(jfr_own)[:10]:
        assert own.get(name, 0) == pytest.approx(jfr_own.get(name, 0), abs=0.02), name
    assert len(set(list(jfr_own)[:10]) & set(list(own)[:30])) >= 7
    for name in list(jfr_total)[:50]:
        assert total.get(name, 0) == pytest.approx(jfr_total[name], abs=0.07), name
