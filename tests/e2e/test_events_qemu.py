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


@pytest.fixture(scope="module")
def what(guest, workload):
    program = guest.put(workload("events/loops.c", cc=qemu.COMPILER))
    return [*guest.arguments("root"), "--", program, TURNS]


def test_stat_counts_cycles_and_instructions(sonde, what):
    names = ["cycles", "instructions:u", "inst_retired", "r8:u"]
    stat = ["stat", "--format=json", "-e", ",".join(names)]
    rows = {row["event"]: row for row in json.loads(sonde(*stat, *what).stdout)["rows"]}
    for name in names:
        assert rows[name]["count"] == approx(8 * TURNS, rel=0.1)


def test_uarch_gives_cycles_per_instruction_by_function(sonde, what):
    result = sonde.record("--analysis", "uarch", *what, deadline=180)
    assert result.summary()["engine"] == "pmu"
    assert "left out" in result.recording.stderr
    rows = {row["function"]: row for row in result.rows("uarch")}
    assert rows["long_loop"]["instructions"] == approx(6 * TURNS, rel=0.1)
    assert rows["short_loop"]["cycles"] == approx(2 * TURNS, rel=0.15)
    assert rows["long_loop"]["cpi"] == approx(1, abs=0.1)


def test_more_events_than_counters_are_scaled(sonde, what):
    names = [f"armv8_pmuv3/event=8,config2={number}/" for number in range(12)]
    result = sonde.record("-e", ",".join(names), *what, deadline=180)
    for event in result.summary()["events"]:
        assert 20 < event["running_percent"] < 80
        assert event["counted"] == approx(8 * TURNS, rel=0.1)
        assert event["sampled"] == approx(8 * TURNS, rel=0.2)
    assert "multiplexed" in result.recording.stderr
