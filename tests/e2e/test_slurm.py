"""The Slurm recipes of docs/hosts.md, on a cluster of one node in a network namespace."""

import os
import shutil
import socket
import subprocess

import pytest

from machine import BUILD, public_directory, running, wait_until

# Installing them enables three services, so `make test` leaves that to whoever wants this test.
pytestmark = pytest.mark.skipif(
    not os.path.exists("/usr/sbin/slurmctld") or not os.path.exists("/usr/sbin/slurmd"),
    reason="needs Slurm: apt-get install slurmctld slurmd slurm-client munge",
)

CONFIGURATION = """
ClusterName=test
SlurmctldHost={node}(127.0.0.2)
SlurmUser=root
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}
SlurmdSpoolDir={directory}
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MpiDefault=none
NodeName={node} NodeAddr=127.0.0.2 CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""
DAEMONS = """
ip link set lo up && ip address add 127.0.0.2/8 dev lo || exit
munged -F -f --key-file=munge.key --socket=$PWD/munge.socket --pid-file=munge.pid \
    --seed-file=munge.seed &
until [ -S munge.socket ]; do sleep 0.02; done
slurmctld -D & slurmd -D & touch started; wait
"""


@pytest.fixture(scope="module")
def cluster():
    """The words that put a command on the login node."""
    with public_directory() as directory, (directory / "log").open("w") as log:
        node = socket.gethostname().split(".")[0]
        (directory / "slurm.conf").write_text(CONFIGURATION.format(node=node, directory=directory))
        (directory / "munge.key").touch(0o600)
        (directory / "munge.key").write_bytes(os.urandom(64))
        settings = ["env", f"SLURM_CONF={directory}/slurm.conf", "PATH=/usr/sbin:/usr/bin"]
        command = ["unshare", "--net", *settings, "sh", "-c", DAEMONS]
        with running(command, cwd=directory, stdout=log, stderr=log) as daemons:
            wait_until((directory / "started").exists, "Slurm to start")
            login = ["nsenter", f"--net=/proc/{daemons.pid}/ns/net", *settings]
            sinfo = [*login, "sinfo", "-h", "-o%t"]
            try:
                wait_until(
                    lambda: b"idle" in subprocess.run(sinfo, capture_output=True).stdout, "a node"
                )
            finally:
                print((directory / "log").read_text())
            yield login


def test_a_job_through_srun(sonde, cluster, workload):
    via = " ".join([*cluster, "srun -N1 -n1"])
    script = f"cat; {workload('split.c')} 0.5; echo job $SLURM_JOB_ID; exit 3"
    result = sonde.record("--via", via, "--", "sh", "-c", script, input="fed\n", status=3)
    assert result.recording.stdout.startswith("fed\njob ")
    assert result.summary()["finished"]
    assert result.folded().share("main", "outer_a", "hot_a") > 0.6


def test_attaching_inside_a_running_job(sonde, cluster, workload):
    job = ["sbatch", "--parsable", "--wrap", f"exec {workload('split.c')} 30"]
    number = subprocess.check_output([*cluster, *job], cwd=sonde.directory, text=True).strip()
    try:
        state = [*cluster, "squeue", "-h", "-o%T"]
        wait_until(lambda: b"RUNNING" in subprocess.check_output(state), "the job")
        via = " ".join([*cluster, f"srun --jobid={number} --overlap -N1 -n1"])
        result = sonde.record("--via", via, "--name", "split", "-d", 0.5)
    finally:
        subprocess.run([*cluster, "scancel", number], check=True)
    assert result.folded().share("main", "outer_a", "hot_a") > 0.5


def test_a_batch_job_with_only_the_agent(sonde, cluster, workload):
    agent = shutil.copy(BUILD / "bin" / "sonde-agentd", sonde.directory)
    task = f"exec {agent} record -o rank$SLURM_PROCID.sonde -- {workload('split.c')} 0.3"
    job = ["sbatch", "--wait", "-n2", "--overcommit", "--wrap", f"srun sh -c '{task}'"]
    subprocess.run([*cluster, *job], cwd=sonde.directory, check=True, timeout=60)
    summary = sonde.json("report", "rank0.sonde", "rank1.sonde", "--view", "summary")
    assert summary["recordings"] == 2 and summary["finished"]
    assert sonde.open("rank1.sonde").folded().share("main", "outer_a", "hot_a") > 0.6
