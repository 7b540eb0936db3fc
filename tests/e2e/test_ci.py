"""The examples in packaging/ci."""

import subprocess

from machine import BUILD, CHECKOUT

EXAMPLES = CHECKOUT / "packaging" / "ci"
# It works for a fixed CPU time, which a busy machine does not change.
BENCHMARK = """#include <time.h>
volatile unsigned long sink;
int main(void)
{
    while (clock() < %d * (CLOCKS_PER_SEC / 1000))
        for (int i = 0; i < 100000; i++)
            sink += i;
}
"""


def test_the_gate_catches_ten_percent_and_passes_without(sonde):
    project = sonde.directory / "a project"
    project.mkdir()
    environment = {**sonde.environment, "SONDE_GATE_RUNS": "6"}
    environment["PATH"] = f"{BUILD / 'bin'}:{environment['PATH']}"

    def run(*command):
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)

    def gate(milliseconds, revision="HEAD"):
        (project / "benchmark.c").write_text(BENCHMARK % milliseconds)
        return run(EXAMPLES / "sonde-gate", revision, "cc -O2 -g -o b benchmark.c", "./b")

    (project / "benchmark.c").write_text(BENCHMARK % 200)
    run("git", "init")
    run("git", "add", ".")
    run("git", "-c", "user.name=T", "-c", "user.email=t@example.org", "commit", "-m", "Base")

    same = gate(200)
    assert same.returncode == 0, same.stdout + same.stderr
    slower = gate(220)
    assert slower.returncode == 1 and "regressed" in slower.stdout, slower.stdout + slower.stderr
    report = project / "sonde-report"
    assert "regressed" in (report / "diff.md").read_text()
    for page in "diff.html", "profile.html":
        assert "<html" in (report / page).read_text()
    assert run("git", "worktree", "list").stdout.count("\n") == 1
    assert gate(200, "no-such-revision").returncode == 2


def test_the_workflow_passes_actionlint(conda):
    actionlint = conda("actionlint") / "bin" / "actionlint"
    subprocess.run([actionlint, EXAMPLES / "github-actions.yml"], check=True)
