"""Node and .NET, whose own output Sonde turns on. `make test-runtimes` runs the other versions."""

import collections
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from driver import Folded
from machine import WORKLOADS, wait_until

SPLIT = WORKLOADS / "jit" / "split.js"
PID = "console.log(process.pid);"


def matrix(*versions):
    return [pytest.param(version, marks=pytest.mark.matrix) for version in versions]


@pytest.fixture(params=["system", *matrix("nodejs@18", "nodejs@22", "nodejs")])
def node(request, conda):
    return "node" if request.param == "system" else conda(request.param) / "bin" / "node"


@pytest.fixture(autouse=True)
def one_cache(sonde, tmp_path_factory):
    """Node is large, so it is archived once."""
    sonde.environment["XDG_CACHE_HOME"] = str(tmp_path_factory.getbasetemp() / "node-cache")


def notices(result):
    return "\n".join(result.summary()["notices"])


def assert_split(result, main, heavy, light, leaf):
    stacks = result.folded()
    work = stacks.through(f"{heavy}_[j]") | stacks.through(f"{light}_[j]")
    for caller, share in (heavy, 0.75), (light, 0.25):
        chain = [f"{name}_[j]" for name in (main, caller, leaf)]
        assert Folded(work).share(*chain) == pytest.approx(share, abs=0.03)
    assert stacks.through(f"{leaf}_[j]").total > 0.5 * stacks.total
    assert result.summary()["complete_stacks"] >= 0.98


def left_behind(result, directory):
    """The files of the processes whose ids the command printed."""
    pids = re.findall(r"^\d+$", result.recording.stdout, re.MULTILINE)
    assert pids
    found = [
        path for pid in pids for path in Path("/tmp").glob(f"*-{pid}.*") if "perf" in path.name
    ]
    found += [path for pid in pids for path in Path("/tmp").glob(f"jit-{pid}.dump")]
    return found + list(directory.rglob("isolate-*"))


def test_a_known_split_in_node(sonde, node):
    result = sonde.record("--", node, SPLIT, 1.5)
    assert_split(result, "main", "heavy", "light", "spin")
    assert notices(result).count("turned on Node's perf map") == 1
    lines = result.rows("hotspots", "--group-by", "line", "--limit", 1000)
    assert any(row["file"] == str(SPLIT) and row["line"] == 16 for row in lines)


@pytest.mark.matrix
def test_node_under_the_ptrace_engine(sonde, node):
    result = sonde.record("--engine", "ptrace", "-F", 999, "--", node, SPLIT, 2)
    assert_split(result, "main", "heavy", "light", "spin")


def test_no_caller_is_skipped_in_any_tier(sonde, node):
    stacks = sonde.record("--", node, WORKLOADS / "jit" / "graph.js", 1).folded()
    times = collections.Counter()
    for stack, time in stacks.items():
        links = [int(frame[4]) for frame in stack if re.fullmatch(r"link\d_\[j\]", frame)]
        times[links == list(range(len(links)))] += time if links else 0
    assert times[True] > 0.3 * stacks.total and times[False] < 0.005 * times[True]


def test_children_and_workers_leave_no_files(sonde, node, tmp_path):
    worker = (
        "new (require('worker_threads').Worker)('for (let i = 0; i < 2e8; i++);', {eval: true})"
    )
    script = f'mkdir a; cd a; "$0" -e "{PID} {worker}"; for n in 1 2 3; do "$0" -e "{PID}"; done'
    result = sonde.record("--", "sh", "-c", script, node)
    if not subprocess.check_output([node, "-v"]).startswith(b"v18"):  # it overwrites its own map
        assert result.folded().through("(anonymous [worker eval]:1)_[j]")
    assert not left_behind(result, tmp_path)


def test_files_go_even_after_the_sampling_has_ended(user_sonde):
    result = user_sonde.record("-d", "50ms", "--", "sh", "-c", f'sleep 0.3; node -e "{PID}"')
    assert not left_behind(result, user_sonde.directory)


def test_files_go_if_the_agent_is_killed(sonde):
    script = "console.log(process.pid, process.ppid); setTimeout(() => {}, 60000)"
    with sonde.start("record", "--", "node", "-e", script) as client:
        pid, agent = map(int, client.stdout.readline().split())
        path = Path(f"/tmp/perf-{pid}.map")
        assert path.exists()
        os.kill(agent, signal.SIGKILL)
        wait_until(lambda: not path.exists(), "the map to be removed")


def test_a_container_leaves_no_log(sonde, tmp_path):
    script = 'mount -t tmpfs none /tmp && exec node -e "$0"'
    spin = "(function inside() { while (process.cpuUsage().user < 4e5); })()"
    result = sonde.record("--cwd", tmp_path, "--", "unshare", "-mpf", "sh", "-c", script, spin)
    assert result.folded().through("inside_[j]")
    assert not list(tmp_path.glob("isolate-*"))


def test_the_users_own_options_and_files_are_kept(sonde, tmp_path):
    own = "NODE_OPTIONS=--title=mine --perf-basic-prof"
    result = sonde.record("--env", own, "--", "node", "-e", PID + "console.log(process.title)")
    assert "mine" in result.recording.stdout and "turned on" not in notices(result)
    files = left_behind(result, tmp_path)
    for path in files:
        path.unlink()
    assert len(files) == 2
    for own in ["--prof"], ["--require", "fs", "--log-deopt"]:
        (log,) = left_behind(sonde.record("--", "node", *own, "-e", PID), tmp_path)
        assert log.parent == tmp_path
        log.unlink()
    (tmp_path / "script.js").write_text(PID)
    assert not left_behind(sonde.record("--", "node", "script.js", "--log-level"), tmp_path)


def test_node_runs_where_it_could_not_write_a_map(sonde, tmp_path):
    script = "mount --bind /tmp /tmp && mount -o remount,bind,ro /tmp && cd / && exec $0 $@"
    via = f"unshare -m env TMPDIR=/dev/shm sh -c '{script}'"
    assert sonde.record("--via", via, "--", "node", "-p", "6 * 7").recording.stdout == "42\n"


def test_a_directory_that_cannot_be_written_changes_no_output(user_sonde):
    result = user_sonde.record("--cwd", "/", "--", "node", "-p", "6 * 7")
    assert result.recording.stdout == "42\n"


def test_a_script_sees_no_log_wherever_it_runs_node(user_sonde):
    script = """node -p 'fs.readdirSync(".").filter(x => /v8/.test(x))'; cd /; node -p 6*7"""
    assert user_sonde.record("--", "sh", "-c", script).recording.stdout == "[]\n42\n"


def test_no_switch_is_set_that_would_hang_nodes_own_sampler(sonde):
    command = ["sh", "-c", "echo $NODE_OPTIONS # node --cpu-prof"]
    options = sonde.record("--", *command).recording.stdout
    assert "--perf-basic_prof" in options and "interpreted" not in options


def test_a_native_program_gets_no_notice(sonde):
    assert "turned on" not in notices(sonde.record("--", "true"))


def assert_attach_names_the_switch(sonde, process, root, switch):
    process.stdout.readline()
    result = sonde.record("-p", process.pid, "-d", "500ms")
    nameless = result.folded().through("[JIT code]_[j]")
    assert nameless.total > 0.5 * result.folded().total and nameless.share(root) >= 0.98
    assert switch in sonde("report", result.path, "--view", "summary").stdout


def test_attaching_to_node_with_no_map(sonde, spawn, node):
    process = spawn(node, SPLIT, 60, stdout=subprocess.PIPE)
    assert_attach_names_the_switch(sonde, process, "node::Start(int, char**)", "--perf-basic-prof")


@pytest.mark.parametrize("version", matrix("nodejs@8", "nodejs@10", "nodejs@12"))
def test_old_versions_still_run(sonde, conda, tmp_path, version):
    script = PID + "(function old() { for (let i = 0; i < 3e8; i++); })()"
    result = sonde.record("--", conda(version) / "bin" / "node", "-e", script)
    assert result.folded().through("[JIT code]_[j]" if version == "nodejs@8" else "old_[j]")
    assert not left_behind(result, tmp_path)


def totals_by_cpu_prof(path):
    profile = json.loads(path.read_text())
    names = {node["id"]: node["callFrame"]["functionName"] for node in profile["nodes"]}
    parents = {child: node["id"] for node in profile["nodes"] for child in node.get("children", [])}
    totals = collections.Counter()
    for at in profile["samples"]:
        callers = set()
        while at in parents:
            callers.add(names[at])
            at = parents[at]
        totals.update(callers)
    return totals


@pytest.mark.matrix
@pytest.mark.exclusive
def test_tsc_agrees_with_cpu_prof(sonde, node, npm, tmp_path):
    (tmp_path / "a.ts").write_text("export const a: number[] = [1].map(x => x + 1);")
    tsc = [npm("typescript") / "lib" / "tsc.js", "--noEmit", "--lib", "es2022,dom", "a.ts"]
    subprocess.run([node, "--cpu-prof", "--cpu-prof-name=theirs", *tsc], cwd=tmp_path, check=True)
    result = sonde.record("--", node, *tsc)
    theirs, root = totals_by_cpu_prof(tmp_path / "theirs"), "performCompilation"
    ours = result.folded().through(f"{root}_[j]")
    top = [name for name, _ in theirs.most_common(40) if re.match("check|create|bind|parse", name)]
    assert len(top) >= 5 and result.summary()["complete_stacks"] >= 0.98
    for name in top:
        assert ours.share(f"{name}_[j]") == pytest.approx(theirs[name] / theirs[root], abs=0.1)


@pytest.fixture(scope="module", params=matrix("dotnet-sdk@8", "dotnet-sdk@10"))
def dotnet_split(request, conda, tmp_path_factory):
    """The command that runs Split.cs."""
    home, program = (
        conda(request.param) / "lib" / "dotnet",
        tmp_path_factory.mktemp("net") / "s.dll",
    )
    (compiler,) = home.glob("sdk/*/Roslyn/bincore/csc.dll")
    references = [
        f"-r:{path}" for path in home.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll")
    ]
    source = WORKLOADS / "jit" / "Split.cs"
    build = [home / "dotnet", compiler, "-optimize", f"-out:{program}", *references, source]
    subprocess.run(build, check=True)
    shutil.copy(
        compiler.with_suffix(".runtimeconfig.json"), program.with_suffix(".runtimeconfig.json")
    )
    return [home / "dotnet", program]


@pytest.mark.parametrize("engine", ["cpu-clock", "ptrace"])
def test_a_known_split_in_dotnet(sonde, dotnet_split, tmp_path, engine):
    command = ["sh", "-c", 'echo $$; exec "$@"', "sh", *dotnet_split, 2]
    result = sonde.record("--engine", engine, "-F", 999, "--", *command)
    assert_split(result, *(f"Split::{name}" for name in ("Main", "Heavy", "Light", "Spin")))
    callers = {
        stack[stack.index("Split::Spin_[j]") - 1]
        for stack in result.folded().through("Split::Spin_[j]")
    }
    assert callers == {"Split::Heavy_[j]", "Split::Light_[j]"}
    assert not result.folded().through("Split::Spin_[j]", "Split::Spin_[j]")
    assert result.folded("--metric", "wait").through("Split::Main_[j]").share("[truncated]") < 0.02
    assert "turned on .NET" in notices(result) and not left_behind(result, tmp_path)
    assert sonde.json("annotate", result.path, "Split::Spin")["rows"][0]["instruction"]


def test_attaching_to_dotnet_with_no_map(sonde, spawn, dotnet_split):
    process = spawn(*dotnet_split, 60, stdout=subprocess.PIPE)
    assert_attach_names_the_switch(sonde, process, "coreclr_execute_assembly", "PerfMapEnabled=1")
