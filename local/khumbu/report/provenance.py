"""The command, settings and versions that would make the same results again."""

import platform
import shlex
from contextlib import suppress
from importlib import metadata

from khumbu.codecs.table import CODECS
from khumbu.engine.run import Run
from khumbu.engine.stamps import NotReady
from khumbu.models.records import find_model
from khumbu.settings.values import show
from khumbu.teachers.choice import sources_in
from khumbu.version import __version__

_PACKAGES = ("torch", "transformers", "lhotse", "numpy", "numba", "soundfile", "soxr", "phonemizer", "sentencepiece")


def command(run: Run, numbers: list[int]) -> str:
    """`numbers` are the stages that have been run."""
    chosen = dict(run.configuration.remembered)
    work, last = ("--work-dir", str(run.work.root)), max([0, *numbers])
    threshold = chosen.pop("max_audit_score", None) if run.recipe.stages["audit"].info.by_itself else None
    words, first = [work, *((run.recipe.options[name].flag, show(value)) for name, value in chosen.items())], ""
    if threshold is not None:
        first = _typed("./run.sh", [*words, ("--stop-stage", "2")]) + _typed("local/audit_transcripts.py", [work])
        words = [work, ("--max-audit-score", show(threshold))]
    words.append(("--stop-stage", str(last)))
    if skipped := [number for number in range(last) if number not in numbers]:
        words.append(("--skip-stages", show(skipped)))
    return first + _typed("./run.sh", words)


def _typed(program: str, options: list[tuple[str, str]]) -> str:
    return " \\\n  ".join([program, *map(shlex.join, options)]) + "\n"


def versions(run: Run) -> dict[str, str]:
    found = {"khumbu": __version__, "Python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    for name in (
        *sources_in(run.settings.teacher),
        run.settings.codec_model,
        CODECS.get(run.settings.codec, CODECS["encodec"]).usual_model,
    ):
        with suppress(NotReady):
            if name and not name.startswith("/"):
                found[name] = str(find_model(run.work, name, "").revision)
    return found
