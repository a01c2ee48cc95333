"""The packages that few users need. khumbu installs them into its own .venv when a run first needs them."""

import importlib
import shlex
import subprocess
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from khumbu import places
from khumbu.errors import UserError

# By the names of extras/ and pyproject.toml: what each is for, and its modules with their packages.
EXTRAS = {
    "japanese": ("Japanese phonemes", {"pyopenjtalk": "pyopenjtalk-plus"}),
    "dask": ("Dask", {"distributed": "distributed", "dask_jobqueue": "dask-jobqueue", "cryptography": "cryptography"}),
    "spreadsheets": ("spreadsheets", {"openpyxl": "openpyxl", "xlrd": "xlrd"}),
    "longform": ("long recordings and the voice detector", {"faster_whisper": "faster-whisper"}),
    "review": ("the page for reviewing", {"flask": "flask"}),
    "onnx": ("ONNX models", {"onnx": "onnx", "onnxruntime": "onnxruntime", "speechmos": "speechmos"}),
}
_may_install = True


def install_nothing() -> None:
    """For a process that only looks at a work directory."""
    global _may_install
    _may_install = False


def require_modules(modules: Iterable[str]) -> None:
    """In an environment of the user's own nothing is installed, and the message has the command."""
    lacking = {module for module in modules if not find_spec(module)}
    extras = [name for name, (_, packages) in EXTRAS.items() if lacking & packages.keys()]
    purposes = " and ".join(EXTRAS[name][0] for name in extras)
    if extras and Path(sys.prefix) == places.ROOT / ".venv":
        if not _may_install:
            raise UserError(
                f"this needs the packages for {purposes}, and --dry-run and --status install nothing. "
                f"Install them with: {shlex.join([str(places.SCRIPTS / 'setup_env.sh'), *extras])}"
            )
        sys.stdout.flush()
        if subprocess.run([places.SCRIPTS / "setup_env.sh", *extras], stdin=subprocess.DEVNULL).returncode:
            raise UserError(f"the extra {' and '.join(extras)} could not be installed. Rerun to try again.")
        importlib.invalidate_caches()
        lacking, extras = {module for module in lacking if not find_spec(module)}, []
    if others := sorted(lacking - {module for name in extras for module in EXTRAS[name][1]}):
        raise UserError(f"this Python environment lacks {', '.join(others)}; requirements.txt lists what to install.")
    if extras:
        packages = [package for name in extras for package in EXTRAS[name][1].values()]
        raise UserError(
            f"this Python environment lacks the packages for {purposes}. "
            f"Install them with: {shlex.join([sys.executable, '-m', 'pip', 'install', *packages])}"
        )
