"""A real Grid Engine and a real Slurm on this machine, each with its whole state in one folder.

They are Debian's packages, set up as they come but for quick scheduling and a small array limit.
Grid Engine listens on every address without authentication, so they start only in `loopback_only`.
"""

import ctypes
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.driving import wait_for

ARRAY_LIMIT = 6
SLOTS = 8
_CLONE_NEWNET, _PR_SET_PDEATHSIG = 0x40000000, 1
_libc = ctypes.CDLL(None, use_errno=True)


class NotHere(Exception):
    """Why the schedulers cannot run on this machine."""


@contextmanager
def loopback_only():
    """Move this thread, and so all that it starts, into a network namespace of its own."""
    lacking = [name for name in ("sge_qmaster", "sge_execd", "slurmctld", "slurmd", "munged", "ip") if not _find(name)]
    if lacking:
        raise NotHere(f"{', '.join(lacking)} not installed; .ci/run installs the schedulers")
    if os.geteuid():
        raise NotHere("only root can start the schedulers")
    with open("/proc/thread-self/ns/net") as outside:
        if _libc.unshare(_CLONE_NEWNET):
            raise NotHere(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run([_find("ip"), "link", "set", "lo", "up"], check=True)
            # Slurm's getaddrinfo answers only on a machine that has an address besides 127.0.0.1.
            subprocess.run([_find("ip"), "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
            yield
        finally:
            _libc.setns(outside.fileno(), _CLONE_NEWNET)


def _find(program):
    return shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


class _Cluster:
    variables: dict

    def __init__(self, folder):
        self.folder, self._daemons = Path(folder), []

    def __enter__(self):
        assert [name for _, name in socket.if_nameindex() if _is_up(name)] == ["lo"]
        try:
            self._start()
        except BaseException:
            self._stop_daemons()
            raise
        return self

    def __exit__(self, *error):
        try:
            self.clear()
        finally:
            self._stop_daemons()

    def call(self, *command, check=True):
        environment = os.environ | self.variables
        result = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0 or not check, f"{command}: {result.stdout}{result.stderr}"
        return result.stdout

    def clear(self):
        for job in self.jobs():
            self.delete(job)
        wait_for(lambda: not self.jobs(), pause=0.2)

    def _daemon(self, program, *options, **variables):
        """In the foreground, so that it ends with the tests even if they are killed."""
        with (self.folder / f"{program}.out").open("ab") as log:
            self._daemons.append(
                subprocess.Popen(
                    [_find(program), *options],
                    env={"PATH": "/usr/bin:/bin"} | self.variables | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    preexec_fn=lambda: _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
                )
            )

    def _stop_daemons(self):
        """Their state is thrown away, so they need no time to save it."""
        while self._daemons:
            daemon = self._daemons.pop()
            daemon.kill()
            daemon.wait()


def _is_up(interface):
    return bool(subprocess.check_output([_find("ip"), "link", "show", "up", "dev", interface]))


def _with_values(text, **values):
    """A Grid Engine object's text, with some of its fields set."""
    for name, value in values.items():
        text, found = re.subn(rf"(?m)^{name}\s(.*\\\n)*.*", f"{name} {value}", text)
        text += "" if found else f"{name} {value}\n"
    return text


class GridEngine(_Cluster):
    name, launcher = "sge", "queue.pl"
    _PROGRAMS, _SHARED = Path("/usr/lib/gridengine"), Path("/usr/share/gridengine")

    @property
    def variables(self):
        ports = {"SGE_QMASTER_PORT": "16444", "SGE_EXECD_PORT": "16445"}
        return {"SGE_ROOT": str(self.folder), "SGE_CELL": "default"} | ports

    def jobs(self):
        return sorted({line.split()[0] for line in self.call("qstat", "-u", "*").splitlines()[2:]})

    def delete(self, job):
        self.call("qdel", job, check=False)

    def submit_held_job(self):
        return self.call("qsub", "-terse", "-h", "-b", "y", "true").strip()

    def task_of(self, variables):
        """What `delete` takes, for the array task that has this environment."""
        return f"{variables['JOB_ID']}.{variables['SGE_TASK_ID']}"

    @contextmanager
    def closed(self):
        """Jobs are taken, and wait."""
        self.call("qmod", "-d", "all.q")
        try:
            yield
        finally:
            self.call("qmod", "-e", "all.q")

    def _start(self):
        self._make_cell()
        self._daemon("sge_qmaster", SGE_ND="1")
        wait_for(lambda: self.call("qconf", "-sh", check=False), pause=0.1)
        self.call("qconf", "-as", "localhost")
        quick = {"schedule_interval": "0:0:1", "flush_submit_sec": 1, "flush_finish_sec": 1}
        self._load("-Msconf", self.call("qconf", "-ssconf"), job_load_adjustments="NONE", **quick)
        self._load("-Ap", (self._SHARED / "util/resources/pe/smp").read_text(), slots=999)
        queue = {"qname": "all.q", "hostlist": "localhost", "slots": SLOTS, "pe_list": "smp", "load_thresholds": "NONE"}
        self._load("-Aq", self.call("qconf", "-sq"), **queue)
        self._daemon("sge_execd", SGE_ND="1")
        wait_for(lambda: re.search(r"(?m)^all\.q(?!.*-NA-)", self.call("qstat", "-f")), pause=0.1)

    def _make_cell(self):
        root, resources = self.folder, self._SHARED / "util/resources"
        for name in ("default/common", "spool/db", "spool/qmaster/job_scripts", "spool/execd"):
            (root / name).mkdir(parents=True)
        (root / "util").symlink_to(self._SHARED / "util")
        architecture = self.call(self._SHARED / "util/arch").strip()
        for name in ("bin", "lib", "utilbin"):
            (root / name).mkdir()
            (root / name / architecture).symlink_to(self._PROGRAMS)
        bootstrap = _with_values(
            "admin_user none\ndefault_domain none\nignore_fqdn true\nsecurity_mode none\n",
            spooling_method="berkeleydb",
            spooling_lib="libspoolb",
            spooling_params=root / "spool/db",
            binary_path=root / "bin",
            qmaster_spool_dir=root / "spool/qmaster",
            listener_threads=2,
            worker_threads=2,
            scheduler_threads=1,
        )
        (root / "default/common/bootstrap").write_text(bootstrap)
        (root / "default/common/act_qmaster").write_text("localhost\n")
        (root / "default/common/host_aliases").write_text(f"localhost {socket.gethostname()}\n")
        configuration = _with_values(
            (self._SHARED / "default-configuration").read_text(),
            execd_spool_dir=root / "spool/execd",
            min_uid=0,
            min_gid=0,
            mailer="/bin/true",
            administrator_mail="none",
            login_shells="none",
            load_report_time="00:00:02",
            max_aj_tasks=ARRAY_LIMIT,
        )
        (root / "global").write_text(configuration)
        self.call(self._PROGRAMS / "spoolinit", "berkeleydb", "libspoolb", root / "spool/db", "init")
        defaults = {"configuration": root / "global", "complexes": resources / "centry", "managers": "root"}
        for kind, source in (defaults | {"usersets": resources / "usersets"}).items():
            self.call(self._PROGRAMS / "spooldefaults", kind, source)

    def _load(self, flag, text, **values):
        (self.folder / "object").write_text(_with_values(text, **values))
        self.call("qconf", flag, self.folder / "object")


class Slurm(_Cluster):
    name, launcher = "slurm", "slurm.pl"

    @property
    def variables(self):
        return {"SLURM_CONF": str(self.folder / "slurm.conf")}

    def jobs(self):
        return sorted(set(self.call("squeue", "--noheader", "--format=%F").split()))

    def delete(self, job):
        self.call("scancel", job, check=False)

    def submit_held_job(self):
        return self.call("sbatch", "--parsable", "--hold", "--wrap", "true").strip()

    def task_of(self, variables):
        return f"{variables['SLURM_ARRAY_JOB_ID']}_{variables['SLURM_ARRAY_TASK_ID']}"

    @contextmanager
    def closed(self):
        self.call("scontrol", "update", "PartitionName=main", "State=DOWN")
        try:
            yield
        finally:
            self.call("scontrol", "update", "PartitionName=main", "State=UP")

    def _start(self):
        root = self.folder
        for name in ("state", "spool"):
            (root / name).mkdir(parents=True)
        (root / "slurm.conf").write_text(_SLURM_CONF.format(root=root, slots=SLOTS, array_size=ARRAY_LIMIT + 1))
        self.call(_find("mungekey"), "--create", "--keyfile", root / "munge.key")
        files = (f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "seed"))
        # --force, because pytest's folders are closed to other users.
        self._daemon("munged", "--foreground", "--force", f"--socket={root}/munge.socket", *files)
        wait_for((root / "munge.socket").exists)
        self._daemon("slurmctld", "-D")
        self._daemon("slurmd", "-D", "-N", "localhost")
        wait_for(lambda: self.call("sinfo", "--noheader", "--format=%t", check=False).strip() == "idle", pause=0.1)


_SLURM_CONF = """\
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={root}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
MaxArraySize={array_size}
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs={slots} RealMemory=32000
PartitionName=main Nodes=localhost Default=YES MaxTime=1-0 State=UP
"""
