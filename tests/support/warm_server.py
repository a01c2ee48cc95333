"""A process that has imported everything, and forks for each script and worker that `warm_client` is asked to start.

Importing torch, numba and lhotse afresh would take most of the tests' time. run.sh and the scripts run as they are.
"""

import atexit
import contextlib
import ctypes
import fcntl
import gc
import importlib
import marshal
import os
import runpy
import selectors
import signal
import socket
import sys
import tempfile
import threading
import traceback
import weakref
from pathlib import Path

LOCAL = Path(__file__).resolve().parents[2] / "local"
LIBRARIES = """torch._dynamo torch.utils.tensorboard lhotse h5py scipy.signal kaldialign sentencepiece onnx
    onnxruntime jinja2 multi_quantization transformers.models.hubert.modeling_hubert phonemizer.backend
    langcodes PIL.Image"""
LIGHT = """soundfile tqdm yaml pkgutil isal.isal_zlib regex langcodes khumbu.cli.main khumbu.cli.planner
    khumbu.cli.one_stage khumbu.engine.executors.pool khumbu.corpora.custom.catalogue khumbu.corpora.custom.recognition
    khumbu.corpora.steps.describe khumbu.corpora.steps.division khumbu.cuts.making khumbu.text.normalizing"""


def import_the_library():
    for path in (LOCAL / "khumbu").rglob("*.py"):
        if "dask" not in path.parts and path.stem not in ("worker", "package"):
            importlib.import_module(".".join(path.relative_to(LOCAL).with_suffix("").parts).removesuffix(".__init__"))
    import numpy as np

    from khumbu.features.fbank import Fbank
    from khumbu.storage.lilcom_format import compress

    compress(Fbank()(np.zeros(1600, np.float32)))  # numba sets itself up on its first call


def warm_up(kind):
    sys.path.insert(0, str(LOCAL))
    for name in (LIGHT if kind == "light" else LIBRARIES).split():
        importlib.import_module(name)
    importlib.import_module("khumbu.recipe.finding").built_in()
    if kind != "light":
        import_the_library()
    del sys.path[0]
    # What these would do at each exit takes longer than most stages.
    atexit._clear()
    weakref.finalize._registry.clear()
    weakref.finalize._registered_with_atexit = False
    os.fsync = lambda file: None  # no test pulls the plug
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
    if constants := sys.modules.get("huggingface_hub.constants"):
        importlib.reload(constants)  # which it takes from the variables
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
    ended, waiting = selectors.DefaultSelector(), {}
    ended.register(listener, selectors.EVENT_READ)
    ended.register(0, selectors.EVENT_READ)
    while True:
        for key, _ in ended.select():
            if key.fd == 0:  # the tests have ended
                os._exit(0)
            if key.fd in waiting:
                child, connection = waiting.pop(key.fd)
                with connection, contextlib.suppress(OSError):
                    connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
                os.close(ended.unregister(key.fd).fd)
                continue
            connection, _ = listener.accept()
            order, files, _, _ = socket.recv_fds(connection, 1 << 20, 64)
            if not (child := os.fork()):
                for each in (listener, ended, *(other for _, other in waiting.values())):
                    each.close()
                for handle in waiting:
                    os.close(handle)
                run(connection, order, files)
            for file in files:
                os.close(file)
            waiting[ended.register(os.pidfd_open(child), selectors.EVENT_READ).fd] = child, connection


if __name__ == "__main__":
    warm_up(sys.argv[1])
    serve(socket.socket(fileno=int(sys.argv[2])))
