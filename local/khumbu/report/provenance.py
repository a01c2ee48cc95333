"""The command, settings and versions that would make the same results again."""

import platform
import shlex
from contextlib import suppress
from importlib import metadata

import khumbu
from khumbu import paths
from khumbu.engine.stage import Run
from khumbu.engine.stamps import NotReady
from khumbu.models.store import find_model
from khumbu.settings.files import read_settings_file
from khumbu.settings.schema import OPTIONS, Settings
from khumbu.settings.values import show

_PACKAGES = ("torch", "transformers", "lhotse", "numpy", "numba", "soundfile", "soxr", "phonemizer", "sentencepiece")


def command(run: Run, numbers: list[int]) -> str:
    """`numbers` are the stages that have been run."""
    chosen = read_settings_file(paths.settings_file(run.work.root), OPTIONS)
    work, last = ("--work-dir", str(run.work.root)), max([0, *numbers])
    threshold = chosen.pop("max_audit_score", None)
    words, first = [work, *((OPTIONS[name].flag, show(value)) for name, value in chosen.items())], ""
    if threshold is not None:
        first = _typed("./run.sh", [*words, ("--stop-stage", "2")]) + _typed("local/audit_transcripts.py", [work])
        words = [work, ("--max-audit-score", show(threshold))]
    words.append(("--stop-stage", str(last)))
    if skipped := [number for number in range(last) if number not in numbers]:
        words.append(("--skip-stages", show(skipped)))
    return first + _typed("./run.sh", words)


def _typed(program: str, options: list[tuple[str, str]]) -> str:
    return " \\\n  ".join([program, *map(shlex.join, options)]) + "\n"


def settings_in_force(run: Run, stages: list[str]) -> dict[str, str]:
    bearing = (
        name for name, option in OPTIONS.items() if option.owner is Settings and any(map(option.bears_on, stages))
    )
    return {name: show(value) for name in bearing if (value := getattr(run.settings, name)) is not None}


def versions(run: Run) -> dict[str, str]:
    found = {"khumbu": khumbu.__version__, "Python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    for name in (run.settings.teacher, run.settings.codec_model):
        with suppress(NotReady):
            if not name.startswith("/"):
                found[name] = str(find_model(run.work, name, "").revision)
    return found
