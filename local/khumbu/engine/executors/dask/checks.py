"""What can be found wrong with --dask before the first stage."""

import json
import os
import re
import shutil
import socket
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from khumbu.engine.executors.dask.resources import LAUNCHERS, grid_resources, import_dask
from khumbu.errors import UserError, did_you_mean
from khumbu.extras import require_modules
from khumbu.settings.common import RunOptions
from khumbu.storage.text_files import TextFiles

OWN_CLUSTERS = ("local", *LAUNCHERS)
_ADDRESS = re.compile(r"(?:(?:tcp|tls|wss?)://)?(?:\[(?P<six>[0-9A-Fa-f:]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_MAX_FILE_BYTES = 16 << 20
_CONNECT_SECONDS = 10


def check_dask(cluster: str, option_texts: Iterable[str], options: RunOptions) -> None:
    needed = ["distributed", *(["cryptography"] if cluster in OWN_CLUSTERS else [])]
    needed += ["dask_jobqueue"] if cluster in LAUNCHERS else []
    require_modules(needed)
    import_dask()
    if cluster not in OWN_CLUSTERS:
        _require_listening(scheduler_address(cluster))
    elif options.dask_dashboard and not find_spec("bokeh"):
        raise UserError("--dask-dashboard needs bokeh, which this Python environment lacks: pip install bokeh")
    for text in option_texts if cluster in LAUNCHERS else ():
        if not shutil.which(program := grid_resources(cluster, text, gigabytes=0).submit[0]):
            raise UserError(f"--dask {cluster}: {program} is not on the PATH. Is this a submit host?")


def scheduler_address(cluster: str) -> str:
    """From an address or a scheduler file. Dask itself would wait for ever for a file that is missing or empty."""
    if _ADDRESS.fullmatch(cluster):
        return cluster
    path = Path(os.path.expanduser(cluster))
    if not path.is_file():
        hint = "" if "." in cluster or "/" in cluster else did_you_mean(cluster.lower(), OWN_CLUSTERS)
        raise UserError(f"--dask {cluster}: that is not local, sge, slurm, a HOST:PORT or a scheduler file.{hint}")
    try:
        address = json.loads(TextFiles("latin-1").text(path, _MAX_FILE_BYTES))["address"].strip()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        why = f"it is not valid JSON ({error})" if isinstance(error, ValueError) else 'it has no "address"'
        raise UserError(f"--dask {path}: {why}. Give the file that `dask scheduler --scheduler-file` wrote.") from None
    if not _ADDRESS.fullmatch(address):
        raise UserError(f"--dask {path}: its address {address[:80]!r} is not of the form tcp://HOST:PORT.")
    return str(address)


def _require_listening(address: str) -> None:
    parts = _ADDRESS.fullmatch(address)
    assert parts
    try:
        socket.create_connection((parts["six"] or parts["host"], int(parts["port"])), _CONNECT_SECONDS).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise UserError(f"--dask: no scheduler answers at {address}: {error}") from None
