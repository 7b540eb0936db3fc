"""Profiles on an aarch64 target, from this machine's client."""

import pytest

import qemu


@pytest.fixture(scope="module")
def guest():
    if not (qemu.PACKAGES / "boot").exists():
        pytest.skip("the arm64 kernel has not been fetched: run `make test`")
    with qemu.Guest() as guest:
        yield guest


@pytest.fixture(scope="module")
def split(guest, workload):
    return guest.put(workload("split.c", cc=qemu.COMPILER))


def test_root_samples_cycles(sonde, guest, split):
    result = sonde.record(*guest.arguments("root"), "--", split, 2, deadline=180)

    summary, stacks = result.summary(), result.folded()
    assert summary["engine"] == "pmu"
    assert summary["complete_stacks"] > 0.99
    assert summary["lost_samples"] == 0
    a = stacks.through("main", "outer_a", "hot_a").total
    b = stacks.through("main", "outer_b", "hot_b").total
    assert a + b > 0.9 * stacks.total
    assert a / (a + b) == pytest.approx(0.75, abs=0.03)
