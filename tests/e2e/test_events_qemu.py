"""Hardware events on the emulated aarch64 PMU, where each instruction takes a cycle."""

import json

import pytest
from pytest import approx

import qemu

TURNS = 20_000_000


@pytest.fixture(scope="module")
def guest():
    if not (qemu.PACKAGES / "boot").exists():
        pytest.skip("the arm64 kernel has not been fetched: run `make test`")
    with qemu.Guest() as guest:
        yield guest


def test_cycles_and_instructions(sonde, guest, workload):
    """One test, so that the slow guest boots once."""
    command = ["--", guest.put(workload("events/loops.c", cc=qemu.COMPILER)), TURNS]
    target = guest.arguments("root")

    names = ["cycles", "instructions:u", "inst_retired", "r8:u"]
    stat = ["stat", *target, "--format=json", "-e", ",".join(names)]
    rows = {row["event"]: row for row in json.loads(sonde(*stat, *command).stdout)["rows"]}
    for name in names:
        assert rows[name]["count"] == approx(8 * TURNS, rel=0.1)

    result = sonde.record(*target, "--analysis", "uarch", *command, deadline=180)
    assert result.summary()["engine"] == "pmu"
    assert "left out" in result.recording.stderr
    rows = {row["function"]: row for row in result.rows("uarch")}
    assert rows["long_loop"]["instructions"] == approx(6 * TURNS, rel=0.1)
    assert rows["short_loop"]["cycles"] == approx(2 * TURNS, rel=0.15)
    assert rows["long_loop"]["cpi"] == approx(1, abs=0.1)

    """More events than counters."""
    names = [f"armv8_pmuv3/event=8,config2={number}/" for number in range(12)]
    result = sonde.record(*target, "-e", ",".join(names), *command, deadline=180)
    for event in result.summary()["events"]:
        assert 20 < event["running_percent"] < 80
        assert event["counted"] == approx(8 * TURNS, rel=0.5)
    print(result.recording.stderr)
