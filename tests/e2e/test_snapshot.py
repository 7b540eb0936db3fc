"""`sonde stacks`: every thread's state and stack, deadlocks and spinning, with no disturbance."""

import errno
import json
import re
import signal
from pathlib import Path

import psutil
import pytest

from live import TALKING
from machine import wait_until

NO_PERF = f"perf={errno.EACCES}"


class Snapshot(dict):
    """The JSON document, with each thread given its group's fields."""

    @property
    def threads(self):
        return [{**group, **thread} for group in self["groups"] for thread in group["threads"]]

    def one(self, name):
        (thread,) = (thread for thread in self.threads if thread["name"] == name)
        return thread


def functions(thread):
    return [frame["function"] for frame in thread["stack"]]


def look(sonde, pid, *target, status=0):
    output = sonde("stacks", *target, "-p", pid, "--format", "json", status=status).stdout
    return Snapshot(json.loads(output))


def turns(pid):
    """How often each sleeping thread has been on a CPU."""
    return {
        task.name: (task / "schedstat").read_text().split()[2]
        for task in Path(f"/proc/{pid}/task").iterdir()
        if (task / "stat").read_text().rpartition(") ")[2][0] == "S"
    }


def settle(pid, running):
    def is_still():
        before = turns(pid)
        return len(before) == psutil.Process(pid).num_threads() - running and before == turns(pid)

    wait_until(is_still, "the threads to block")


@pytest.fixture
def scene(workload, spawn):
    """scene(NAME, [COUNT]) is the pid of workloads/snapshot/hangs.c, once it has settled."""

    def start(*words, running=0, flags=(), user=None):
        program = spawn(workload("snapshot/hangs.c", *flags), *words, user=user, **TALKING)
        program.stdout.readline()
        if running is not None:
            settle(program.pid, running)
        return program.pid

    return start


def assert_pair(snapshot):
    (deadlock,) = snapshot["deadlocks"]
    teller, auditor = snapshot.one("teller"), snapshot.one("auditor")
    assert {(link["tid"], link["object"], link["holder"]) for link in deadlock["cycle"]} == {
        (teller["tid"], "journal", auditor["tid"]),
        (auditor["tid"], "accounts", teller["tid"]),
    }
    assert (teller["state"], teller["call"]) == ("deadlocked", "futex")
    assert "take_both transfer" in " ".join(functions(teller))
    assert "take_both audit" in " ".join(functions(auditor))
    main = snapshot.one("hangs")
    assert (main["state"], main["behind_deadlock"]) == ("blocked", True)


def test_two_threads_over_ssh(sonde, any_sshd, account, scene):
    pid = scene("pair", user=account)
    assert_pair(look(sonde, pid, *any_sshd.arguments, status=1))


def test_the_text_names_the_cycle_and_nothing_is_left(sonde, scene):
    pid = scene("pair")
    text = sonde("stacks", "-p", pid, status=1).stdout
    assert text.startswith(f"hangs ({pid}) has 3 threads: 2 deadlocked, 1 blocked\n")
    assert re.search(r"teller \(\d+\) waits in take_both for journal, held by auditor", text)
    assert re.search(r"auditor \(\d+\) waits in take_both for accounts, held by teller", text)
    assert re.search(r"^    transfer  hangs  hangs.c:\d+$", text, re.MULTILINE)
    assert not [*sonde.directory.glob("*.sonde"), *sonde.directory.glob("sonde-*")]


@pytest.mark.parametrize("kind, count", [("ring", 1), ("ring", 7), ("robust", 1), ("robust", 3)])
def test_cycles_on_the_heap(sonde, scene, kind, count):
    (deadlock,) = look(sonde, scene(kind, count), status=1)["deadlocks"]
    cycle = deadlock["cycle"]
    assert [link["holder"] for link in cycle] == [link["tid"] for link in cycle[1:] + cycle[:1]]
    addresses = sorted(int(link["object"], 16) for link in cycle)
    assert len(set(addresses)) == count
    assert addresses[-1] - addresses[0] <= 48 * (count - 1)


def test_a_join_closes_a_cycle(sonde, scene):
    pid = scene("join")
    snapshot = look(sonde, pid, status=1)
    waiter = snapshot.one("waiter")
    assert (waiter["holder"], snapshot.one("hangs")["joins"]) == (pid, waiter["tid"])


def test_a_stripped_static_program(sonde, scene):
    (deadlock,) = look(sonde, scene("pair", flags=("-static", "-s")), status=1)["deadlocks"]
    assert [link["object"].startswith("hangs+0x") for link in deadlock["cycle"]] == [True, True]


def test_a_process_in_its_own_pid_namespace(sonde, workload, spawn):
    program = workload("snapshot/hangs.c")
    outer = spawn("unshare", "--pid", "--mount-proc", "--kill-child", program, "pair", **TALKING)
    outer.stdout.readline()
    pid = psutil.Process(outer.pid).children()[0].pid
    settle(pid, 0)
    assert_pair(look(sonde, pid, status=1))


@pytest.mark.parametrize("name, running", [("held", 0), ("busy-holder", 1)])
def test_a_holder_that_can_go_on_is_no_deadlock(sonde, scene, name, running):
    pid = scene(name, running=running)
    snapshot = look(sonde, pid)
    waiter = snapshot.one("waiter")
    assert (waiter["state"], waiter["object"], waiter["holder"]) == ("blocked", "accounts", pid)
    assert snapshot.one("hangs")["state"] == ("running" if running else "blocked")


def test_a_cycle_with_a_time_out_is_no_deadlock(sonde, scene):
    snapshot = look(sonde, scene("timed"))
    auditor, teller = snapshot.one("auditor"), snapshot.one("teller")
    assert (auditor["holder"], auditor["timed"]) == (teller["tid"], True)
    assert (teller["holder"], teller["timed"]) == (auditor["tid"], False)


def test_a_holder_that_has_exited(sonde, scene):
    waiter = look(sonde, scene("abandoned")).one("waiter")
    assert (waiter["object"], waiter["holder_absent"]) == ("accounts", True)


def test_contention_is_no_deadlock(sonde, scene):
    pid = scene("contend", 8, running=None)
    for _ in range(8):
        snapshot = look(sonde, pid)
        assert len(snapshot.threads) == 9
        assert not any(thread["holder_absent"] for thread in snapshot.threads)
        assert {thread["state"] for thread in snapshot.threads} <= {"blocked", "running"}


def test_thousands_of_threads_are_one_group_and_none_wakes(user_sonde, account, scene):
    pid = scene("idle", 3000, user=account)
    before = turns(pid)
    snapshot = look(user_sonde, pid)
    main, workers = snapshot["groups"]
    assert (main["call"], main["threads"][0]["object"][:6]) == ("read", "pipe:[")
    assert {str(thread["tid"]) for thread in snapshot.threads} == set(before)
    assert "await_work" in functions(workers)
    assert len({thread["object"] for thread in workers["threads"]}) == 3000
    assert not any(thread["holder"] for thread in workers["threads"])
    assert len(user_sonde("stacks", "-p", pid).stdout.splitlines()) < 50
    assert turns(pid) == before


@pytest.mark.parametrize("perf", [True, False], ids=["perf", "ptrace"])
@pytest.mark.parametrize(
    "name, function, state",
    [
        ("flag", "watch_flag", "spinning"),
        ("latch", "take_latch", "spinning"),
        ("yield", "give_way", "spinning"),
        ("compute", "compute", "running"),
        ("read", "read_zeroes", "running"),
    ],
)
def test_spinning_is_told_from_work(sonde, scene, shim, perf, name, function, state):
    pid = scene(name, running=1)

    def sampled():
        """A busy machine can keep the thread off the CPU for most of one look."""
        snapshot = look(sonde, pid, *([] if perf else shim(NO_PERF)))
        assert (snapshot["engine"] == "ptrace") != perf
        return snapshot.one("runner")["samples"] >= 20 and snapshot.one("runner")

    runner = wait_until(sampled, "a look with enough samples")
    assert runner["state"] == state
    assert function in functions(runner)


@pytest.mark.parametrize("paranoid", [2, 3])
def test_a_user_disturbs_no_blocked_thread(user_sonde, account, scene, sysctl, shim, paranoid):
    sysctl("kernel.perf_event_paranoid", paranoid)
    target = shim(NO_PERF) if paranoid == 3 else []  # only some kernels give 3 a meaning
    pid = scene("server", running=1, user=account)
    before = turns(pid)
    snapshot = look(user_sonde, pid, *target)
    assert (snapshot["engine"] == "ptrace") == (paranoid == 3)
    assert snapshot.one("server")["call"] in ("epoll_wait", "epoll_pwait")
    assert "serve" in functions(snapshot.one("server"))
    assert "compute" in functions(snapshot.one("runner"))
    assert turns(pid) == before
    assert_pair(look(user_sonde, scene("pair", user=account), *target, status=1))


def test_a_deep_stack_is_whole(sonde, scene):
    stack = functions(look(sonde, scene("deep", 300)).one("deep"))
    assert stack.count("descend") == 301
    assert "[truncated]" not in stack


def test_a_stopped_process_stays_stopped(sonde, scene):
    process = psutil.Process(scene("compute", running=1))
    wait_until(lambda: process.cpu_times().user > 0.02, "the thread to get going")
    process.send_signal(signal.SIGSTOP)
    tasks = [psutil.Process(thread.id) for thread in process.threads()]
    wait_until(lambda: all(task.status() == psutil.STATUS_STOPPED for task in tasks), "the stop")
    runner = look(sonde, process.pid).one("runner")
    assert (runner["state"], functions(runner)[0]) == ("stopped", "compute")
    assert process.status() == psutil.STATUS_STOPPED


def test_what_is_hidden_is_not_called_free_of_deadlock(user_sonde, scene):
    failed = user_sonde("stacks", "-p", scene("pair"), status=2)
    assert "3 blocked" in failed.stdout
    assert "root" in failed.stderr and "--sudo" in failed.stderr


@pytest.mark.parametrize(
    "arguments, message",
    [([], "-p PID"), (["-p", "x"], "-p"), (["-p", 2**31 - 1], str(2**31 - 1))],
)
def test_bad_input(sonde, arguments, message):
    failed = sonde("stacks", *arguments, status=2)
    assert message in failed.stderr and failed.stderr.count("\n") == 1
    assert not list(sonde.directory.glob("sonde-*"))
