"""Importing a folder's files under a package name of their own, so that none can hide another module."""

import importlib
import os
import sys
import traceback
import zlib
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType

from khumbu import places
from khumbu.errors import UserError

_own_folders: set[Path] = set()
_sources: dict[Path, bytes] = {}


def source_of(path: Path) -> bytes:
    """As this process first read it, so that what it digests is what it runs."""
    if path not in _sources:
        _sources[path] = path.read_bytes()
    return _sources[path]


class _Uncached(SourceFileLoader):
    """Python would take its compiled copy for a file that was edited within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(source_of(Path(self.path)), self.path, "exec", dont_inherit=True)


def import_from(folder: Path, stem: str) -> ModuleType:
    package = f"khumbu_local_{zlib.crc32(os.fsencode(folder))}"
    if package not in sys.modules:
        sys.modules[package] = module_from_spec(ModuleSpec(package, None, is_package=True))
        sys.modules[package].__path__.append(str(folder))
        if folder != places.SCRIPTS:
            _own_folders.add(folder)
            # For the modules beside it, which come after the installed ones but before khumbu's scripts.
            sys.path.append(str(folder))
            sys.path.sort(key=lambda entry: entry == str(places.SCRIPTS))
            sys.path_importer_cache[str(folder)] = FileFinder(str(folder), (_Uncached, [".py"]))
    try:
        return importlib.import_module(f"{package}.{stem}")
    except (Exception, SystemExit) as error:
        raise blamed(error)  # noqa: B904


def own_folder_of(path: Path) -> Path | None:
    return next((folder for folder in _own_folders if path.is_relative_to(folder)), None)


def blamed(error: BaseException, doing: str = "") -> BaseException:
    """One that came through a recipe's own code becomes a message with the file and the line."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    lines += [(error.filename or "", error.lineno or 1)] if isinstance(error, SyntaxError) else []
    own = [(file, line) for file, line in lines if own_folder_of(Path(file))]
    if not own or isinstance(error, OwnCodeError):
        return error
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    what = text if isinstance(error, UserError) else f"{type(error).__name__}: {text}".removesuffix(": ")
    return OwnCodeError(f"{own[-1][0]}:{own[-1][1]}{f', {doing}' if doing else ''}: {what}")


class OwnCodeError(UserError):
    """Its context has the traceback, which a worker's log keeps."""
