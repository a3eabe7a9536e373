"""The job-array script, on a real Slurm of one node in namespaces of its own."""

import os
import shutil
from pathlib import Path

import pytest

from harness import PTSIGHT, TESTS, build, ptsight, run

pytestmark = pytest.mark.programs

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost
AuthInfo=socket={here}/munge.socket
SlurmUser=root
StateSaveLocation={here}/state
SlurmdSpoolDir={here}/spool
SlurmctldPidFile={here}/slurmctld.pid
SlurmdPidFile={here}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=localhost Default=YES
"""

# The daemons have only a loopback interface, and end with the shell.
CLUSTER = """
ip link set lo up; hostname localhost
ip address add 127.0.0.2/8 dev lo  # without a second address, getaddrinfo() finds no IPv4
munged -F -f --key-file=munge.key --socket=munge.socket --pid-file=munge.pid --seed-file=seed \
    >munge.log 2>&1 &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
until sinfo -h -o %t 2>/dev/null | grep -qx idle; do sleep 0.2; done
"$0" 3 'the 100% result' --tree --symbol descend
! "$0" 2 failed -i absent
"""


def test_an_array_of_shards_and_their_merge():
    if os.geteuid() or not all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "munged"])):
        pytest.skip("it needs root, and the packages slurm-wlm and munge")
    ptsight("record", "--", build("tangle.c", "-O2"), 1, 20000, 2)
    Path("slurm.conf").write_text(CONFIGURATION.format(here=Path.cwd()))
    Path("munge.key").write_bytes(os.urandom(64))
    for folder in ("state", "spool"):
        os.mkdir(folder)
    run("unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", CLUSTER,
        TESTS.parent / "integrations/slurm/ptsight-slurm", timeout=120,
        env={**os.environ, "SLURM_CONF": str(Path("slurm.conf").resolve()), "PTSIGHT": PTSIGHT,
             "PTSIGHT_WAIT": "1"})
    result = Path("the 100% result")
    assert len(list(result.glob("*.shard"))) == 3 and not (result / "log.merge").read_text()
    assert (result / "report").read_text() == ptsight(
        "report", "--tree", "--symbol", "descend").stdout
    assert "absent" in Path("failed/log.1").read_text() and not Path("failed/report").exists()
