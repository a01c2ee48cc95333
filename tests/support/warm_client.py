"""Stands in for the interpreter: has `warm_server` run a script or a worker, with this process's files and variables.

It imports next to nothing, since it starts for every stage and worker of every test.
"""

import _signal
import _socket
import marshal
import posix as os
import sys

# These scripts only plan, or work without torch and numba, so a small process does for them, which forks much faster.
LIGHT = """plan_run.py download_corpus.py prepare_manifests.py normalize_text.py make_cuts.py compute_fbank.py
    run_added_stage.py"""

folder, python, *arguments = sys.argv[1:]
words = [word for word in arguments if word not in ("-P", "-u")]
if not (words and (words[0].endswith(".py") or (words[:1] == ["-m"] and words[1].endswith("executors.worker")))):
    os.execv(python, [python, *arguments])

numbers = [int(name) for name in os.listdir("/dev/fd") if os.access(f"/dev/fd/{name}", os.F_OK)]
connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
connection.connect(f"{folder}/{'light' if words[0].rpartition('/')[2] in LIGHT.split() else 'full'}")
order = marshal.dumps((words, os.environ, os.getcwdb(), os.getpid(), os.getppid(), numbers))
rights = b"".join(number.to_bytes(4, sys.byteorder) for number in numbers)
connection.sendmsg([order], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
child = int(connection.recv(32))
for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
    _signal.signal(number, lambda number, frame: os.kill(child, number))
if (code := int(connection.recv(32))) < 0:
    if -code != _signal.SIGKILL:
        _signal.signal(-code, _signal.SIG_DFL)
    os.kill(os.getpid(), -code)
sys.exit(code)
