"""Run a command beside a throw-away Slurm cluster of one node.

    sudo python tools/local_slurm.py pacrobust bench --suite quickstart --executor slurm --wait

It needs Linux, root, and Debian's slurm-wlm and iproute2. The daemons get a network of their own
that has only a loopback device, since srun listens on every address that it has. They also get
their own process table, so that they and all jobs end with this script, even if it is killed.
Their state is in a temporary folder.
"""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

UNAVAILABLE = 77

CLIENTS = ("sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
PROGRAMS = (*CLIENTS, "ip", "munged", "nsenter", "slurmctld", "slurmd", "unshare")

CONFIG = """\
ClusterName=local
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
# A requeued job waits for its credential to expire, by default two minutes.
AuthInfo=socket={root}/munge.socket,cred_expire=5
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MessageTimeout=30
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2 PreemptMode=OFF
"""

# Slurm's address look-ups fail where 127.0.0.1 is the only address, hence the second one.
DAEMONS = """\
set -e
ip link set lo up
ip address add 127.0.0.2/8 dev lo
munged --force --key-file=munge.key --socket="$PWD/munge.socket" --pid-file=munge.pid \\
    --seed-file=munge.seed --log-file=munge.log
slurmctld -D &
slurmd -D -N node &
touch started
read -r _
"""

CLIENT = """\
#!/bin/sh
[ -n "$SLURM_JOB_ID" ] && exec {program} "$@"
exec {nsenter} --net=/proc/{pid}/ns/net {program} "$@"
"""


class UnavailableError(Exception):
    """This machine cannot run the cluster."""


@contextlib.contextmanager
def cluster() -> Iterator[dict[str, str]]:
    """Start the cluster, and yield the environment variables that lead Slurm's commands to it."""
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=path)]:
        raise UnavailableError(f"{missing[0]} is missing. Install slurm-wlm and iproute2.")
    if os.geteuid():
        raise UnavailableError("Slurm's daemons need root.")
    with tempfile.TemporaryDirectory(prefix="slurm-") as name:
        root = Path(name)
        _configure(root)
        variables = {"SLURM_CONF": str(root / "slurm.conf"), "PATH": path}
        with _daemons(root, os.environ | variables) as daemons:
            _write_clients(root / "bin", daemons.pid, path)
            variables["PATH"] = os.pathsep.join([str(root / "bin"), path])
            _await_node(root, daemons, os.environ | variables)
            yield variables


def _configure(root: Path) -> None:
    for name in ("bin", "spool", "state"):
        (root / name).mkdir()
    (root / "munge.key").touch(0o600)
    (root / "munge.key").write_bytes(os.urandom(128))
    host = socket.gethostname().partition(".")[0]
    (root / "slurm.conf").write_text(CONFIG.format(root=root, host=host))


@contextlib.contextmanager
def _daemons(root: Path, environment: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """The shell is the first process of its table: when its input closes, all the others end."""
    isolation = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with (
        (root / "daemons.log").open("wb") as log,
        subprocess.Popen(
            [*isolation, "bash", "-c", DAEMONS],
            cwd=root,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.communicate()


def _write_clients(folder: Path, pid: int, path: str) -> None:
    found = {name: shlex.quote(str(shutil.which(name, path=path))) for name in PROGRAMS}
    for name in CLIENTS:
        script = CLIENT.format(program=found[name], nsenter=found["nsenter"], pid=pid)
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)


def _await_node(root: Path, daemons: subprocess.Popen[bytes], environment: dict[str, str]) -> None:
    deadline = time.monotonic() + 90
    while daemons.poll() is None and time.monotonic() < deadline:
        # Until then a client could still be in this machine's own network.
        if (root / "started").exists():
            asked = subprocess.run(["sinfo", "-h", "-o%T"], env=environment, capture_output=True)
            if asked.stdout.strip() == b"idle":
                return
        time.sleep(0.2)
    log = (root / "daemons.log").read_text(errors="replace")
    raise UnavailableError(f"Slurm did not start:\n{log[-2000:]}")


def main() -> int:
    """Run the arguments, or a shell, and return the exit code."""
    try:
        with cluster() as variables:
            return subprocess.run(sys.argv[1:] or ["bash"], env=os.environ | variables).returncode
    except UnavailableError as error:
        print(error, file=sys.stderr)
        return UNAVAILABLE


if __name__ == "__main__":
    sys.exit(main())
