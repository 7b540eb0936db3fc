"""Several results read as one."""

import shutil

import pytest

from driver import Folded, Sonde


@pytest.fixture(scope="module")
def results(workload, tmp_path_factory):
    sonde = Sonde(tmp_path_factory.mktemp("merged"))
    commands = [[workload("split.c"), 0.3], [workload("phases.c")], [workload("split.c"), 0.2]]
    return [sonde.record("--", *command) for command in commands]


def merged(results, *arguments, **options):
    command, *rest = arguments
    return results[0].sonde(command, *(result.path for result in results), *rest, **options)


def test_the_stacks_are_the_sum_of_each_results(results):
    expected = Folded()
    for result in results:
        for stack, weight in result.folded().items():
            expected[stack] = expected.get(stack, 0) + weight
    stacks = Folded.parse(merged(results, "export", "--format", "folded").stdout)
    assert stacks == pytest.approx(expected, abs=5)


def test_a_function_has_one_row_and_each_result_keeps_its_index(results, tmp_path):
    sonde = Sonde(tmp_path)
    copies = [shutil.copytree(each.path, tmp_path / each.path.name) for each in results]
    for copy in copies:
        shutil.rmtree(copy / "files")
    rows = sonde.json("report", *copies)["rows"]
    alone = [row for each in results for row in each.rows() if row["function"] == "hot_a"]
    (row,) = [row for row in rows if row["function"] == "hot_a"]
    assert len(alone) == 2
    assert row["self_s"] == pytest.approx(sum(each["self_s"] for each in alone), abs=1e-6)
    assert sorted(row["module"] for row in rows if row["function"] == "main") == ["phases", "split"]


def test_a_result_named_twice_or_a_host_not_recorded_is_refused(results):
    assert "twice" in merged([results[0]] * 2, "report", status=2).stderr
    host = results[0].summary()["host"]
    assert merged(results, "report", "--host", host).stdout == merged(results, "report").stdout
    assert f"nearest is {host}" in merged(results, "report", "--host", host + "x", status=2).stderr
