"""Fetching a model from the Hugging Face hub."""

import fnmatch
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from khumbu.errors import Unavailable
from khumbu.models.folder import DESCRIPTION_FILES, WEIGHT_PATTERNS


def model_path(source: str, flag: str, check: Callable[[Path], object]) -> Path:
    """For use without a work directory: the hub's newest revision, or the path as it is."""
    return Path(source) if os.path.isabs(source) else download(source, None, flag, check)


def _get(function: str, name: str, revision: str | None, flag: str, **what: object) -> Path:
    """Calls that function of the hub's client."""
    import huggingface_hub
    from huggingface_hub.utils.tqdm import tqdm

    huggingface_hub.logging.set_verbosity_error()

    class PassingBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            passing = {"leave": False, "delay": 1, "disable": not sys.stderr.isatty()}
            super().__init__(*arguments, **options | passing)  # type: ignore[no-untyped-call]

    try:
        return Path(getattr(huggingface_hub, function)(name, revision=revision, tqdm_class=PassingBar, **what))
    except Exception as error:  # the hub's client has no common base for its errors
        if isinstance(error, OSError) and error.errno:
            raise
        raise Unavailable(f"{flag} {name} is no folder, and the hub does not give it ({_cause(error)}).") from None


def download_onnx(name: str, revision: str | None, flag: str) -> tuple[Path, str]:
    """The model's file, and its revision. onnx-community has one name for that file, and others have their own."""
    with suppress(Unavailable):
        return (file := _get("hf_hub_download", name, revision, flag, filename="onnx/model.onnx")), file.parents[1].name
    folder = _get("snapshot_download", name, revision, flag, allow_patterns=["*.onnx"])
    if len(files := sorted(folder.rglob("*.onnx"))) != 1:
        raise Unavailable(f"{flag} {name} has {len(files)} ONNX files on the hub or in its cache, and needs just one.")
    return files[0], folder.name


def download(
    name: str, revision: str | None, flag: str, check: Callable[[Path], object], more_files: tuple[str, ...] = ()
) -> Path:
    from huggingface_hub import constants

    def get(*patterns: str) -> Path:
        return _get("snapshot_download", name, folder.name, flag, allow_patterns=list(patterns))

    # The revision is that of a file that came: a mirror may name a newer one than it holds.
    folder = _get("hf_hub_download", name, revision, flag, filename="config.json").parent
    check(get(*DESCRIPTION_FILES, *more_files))
    if not (constants.HF_HUB_OFFLINE or any(fnmatch.filter(os.listdir(folder), each) for each in WEIGHT_PATTERNS)):
        print(f"fetching {name} from the Hugging Face hub, which is done once ...", file=sys.stderr, flush=True)
    for pattern in WEIGHT_PATTERNS:
        if fnmatch.filter(os.listdir(get(pattern)), pattern):
            return folder
    raise Unavailable(f"{flag} {name}: its weights are neither on the hub nor in the hub's cache.")


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:120].rstrip(". ")
