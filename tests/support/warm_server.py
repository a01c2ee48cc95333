"""One process that has imported everything, and forks for each script and worker that `warm_client` is asked to start.

Importing torch, numba and lhotse afresh would take most of the tests' time. run.sh and the scripts run as they are.
"""

import atexit
import ctypes
import fcntl
import gc
import importlib
import marshal
import os
import runpy
import signal
import socket
import sys
import tempfile
import threading
import traceback
from pathlib import Path

LOCAL = Path(__file__).resolve().parents[2] / "local"
LIBRARIES = """torch._dynamo torch.utils.tensorboard lhotse h5py scipy.signal kaldialign sentencepiece onnx
    onnxruntime jinja2 multi_quantization transformers.models.hubert.modeling_hubert phonemizer.backend
    chardet langcodes PIL.Image"""


def warm_up():
    import numpy as np

    for name in LIBRARIES.split():
        importlib.import_module(name)
    sys.path.insert(0, str(LOCAL))
    for path in (LOCAL / "khumbu").rglob("*.py"):
        if "dask" not in path.parts and path.stem not in ("worker", "package"):
            importlib.import_module(".".join(path.relative_to(LOCAL).with_suffix("").parts).removesuffix(".__init__"))
    from khumbu.features.fbank import Fbank
    from khumbu.recipe.finding import built_in
    from khumbu.storage.lilcom_format import compress

    built_in()
    compress(Fbank()(np.zeros(1600, np.float32)))  # numba sets itself up on its first call
    del sys.path[0]
    gc.freeze()


def become(connection, order, files):
    words, variables, folder, client, parent, numbers = marshal.loads(order)
    if os.readlink(network := f"/proc/{client}/ns/net") != os.readlink("/proc/self/ns/net"):  # as in the grid tests
        with open(network) as namespace:
            assert not ctypes.CDLL(None).setns(namespace.fileno(), 0)
    lifeline = socket.socket(fileno=fcntl.fcntl(connection.fileno(), fcntl.F_DUPFD_CLOEXEC, 300))
    moved = [fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 300) for file in files]
    for file in (connection.detach(), *files):
        os.close(file)
    for file, number in zip(moved, numbers, strict=True):
        os.dup2(file, number)
        os.close(file)
    lifeline.send(b"%d" % os.getpid())
    threading.Thread(target=lambda: (lifeline.recv(1), os.kill(os.getpid(), signal.SIGKILL)), daemon=True).start()

    os.environb.clear()
    os.environb.update(variables)
    os.chdir(folder)
    os.getppid, tempfile.tempdir, sys.executable = lambda: parent, None, os.environ["KHUMBU_PYTHON"]
    importlib.reload(sys.modules["huggingface_hub.constants"])  # which it takes from the variables
    sys.stdin, sys.stdout = (open(number, mode, closefd=False) for number, mode in enumerate("rw"))  # noqa: SIM115
    sys.stderr = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    is_module = words[0] == "-m"
    sys.path[:0] = os.environ["PYTHONPATH"].split(":") if is_module else [os.path.dirname(os.path.realpath(words[0]))]
    if Path(sys.path[0]) != LOCAL:  # another checkout's
        for name in [name for name in sys.modules if name.startswith("khumbu")]:
            del sys.modules[name]
    sys.argv = words[is_module:]
    (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")


def run(connection, order, files):
    code = 0
    try:
        become(connection, order, files)
    except SystemExit as ending:
        code = ending.code or 0
        if not isinstance(code, int):
            code = print(code, file=sys.stderr) or 1
    except BaseException:
        code = traceback.print_exc() or 1
    finally:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def serve(listener):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        connection, _ = listener.accept()
        if os.fork():
            connection.close()
            continue
        listener.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        order, files, _, _ = socket.recv_fds(connection, 1 << 20, 64)
        if not (child := os.fork()):
            run(connection, order, files)
        for file in files:
            os.close(file)
        try:
            connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        finally:
            os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()  # it ends with the tests
    warm_up()
    serve(socket.socket(fileno=int(sys.argv[1])))
