"""Units of work, and the names of their inputs. How messages say those is free to change, and redoes nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from khumbu.code.fingerprint import versions_of
from khumbu.code.reference import Reference
from khumbu.digests import digest

CODE, PACKAGES = "code", "packages"  # a user's own, and what that imports

_WORDS = {
    "audio": "the audio or its cuts",
    "codebooks_cuts": "the indexes",
    "codec_cuts": "the codes",
    "corpus": "the corpus's files",
    "corpus_files": "the corpus's files",
    "corpus_folder": "the corpus's folder",
    "exclude_ids": "--exclude-ids",
    "fbank_cuts": "the features",
    "fields": "the measures",
    "imported_features": "the features from elsewhere",
    "imported_files": "the files from elsewhere",
    "inodes": "the corpus's files",
    "paths": "the corpus's or the work directory's path",
    "parts": "the manifests that it joins",
    "sets": "the makeup of the sets",
    "shards": "the computed results",
    "teacher_files": "the teacher's files",
    "tokens_cuts": "the phonemes",
    "held_out": "dev or test",
    "overlaps": "the audio that the sets share",
    PACKAGES: "a package that it imports",
    "lent": "the part's results",
    "codec_model": "the codec's model",
    "withdrawn": "the audio that is withdrawn",
    "work_dir": "the work directory's path",
}


def what_changed(names: list[str]) -> str:
    *others, last = dict.fromkeys(_WORDS.get(name, f"the {name.replace('_', ' ')}") for name in names)
    if CODE in names:
        return "its code was edited"
    return f"{', '.join(others)} and {last} changed" if others else f"{last} changed"


def code_inputs(code: str, imports: tuple[str, ...]) -> dict[str, str]:
    """For a task that runs a user's code."""
    inputs = {CODE: code, PACKAGES: versions_of(imports)}
    return {name: value for name, value in inputs.items() if value}


SHARDS = "shards"
FOLLOW = "follow"  # a param that names a log, whose new lines the driver shows


def is_shard(name: str) -> bool:
    return name.rpartition("/")[0].endswith(f"/{SHARDS}")


class Task(msgspec.Struct, frozen=True, kw_only=True):
    """One call of a function, which is redone only when its settings, inputs or version change.

    `name` is unique in the stage and names the stamp. A name of the form `<group>/shards/<x>` makes
    the task a shard: a step gives all shards of its group, and those it no longer gives are retired.
    """

    stage: str
    name: str
    prefix: str  # of the files that it writes
    label: str  # what messages call it; usually a set
    function: Reference  # which takes a Job
    settings: dict[str, Any] = {}
    inputs: dict[str, str] = {}  # a name for what it reads -> a digest of that
    params: dict[str, Any] = {}  # what else the function needs; must not affect the result
    seconds: float = 0.0  # of audio, for progress and for balance
    version: int = 1  # raise it when the function's results change
    news: str = ""  # how they changed, as the reason for redoing a result of an earlier version
    # A digest of the user's choices behind it. A result that other choices replace is cached, and not removed.
    choice: str = ""
    form: dict[str, str] = {}  # the settings that it must share with the other results in its folder

    @property
    def group(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def is_shard(self) -> bool:
        return is_shard(self.name)

    @property
    def file_stem(self) -> str:
        """A name that changes with the result, so that a new result never overwrites one in use."""
        return f"{self.name.rpartition('/')[2]}-{digest([self.settings, self.inputs, self.version])[:8]}"

    def replace(self, **changes: Any) -> "Task":
        return msgspec.structs.replace(self, **changes)

    def __str__(self) -> str:
        return f"{self.stage} {self.label}" + (f" shard {self.name.rpartition('/')[2]}" if self.is_shard else "")


@dataclass(frozen=True)
class Step:
    """Tasks that can run side by side. A stage's next step is planned once they are all done."""

    tasks: list[Task]
    on_driver: bool = False  # streaming or bookkeeping that is not worth a worker
    uses_model: bool = False  # runs on a GPU where there is one
    decodes: bool = False  # goes to decode_cmd where there is one
    only_writes_paths: bool = False  # so that local/relocate.py, which computes nothing, may run it
    together: bool = False  # its tasks wait for each other, so all must run at once
    gigabytes: float = 0.5  # about what one worker needs
    withdrawn: tuple[str, ...] = ()  # tasks whose results have gone stale, and are no longer asked for
    gone: tuple[str, ...] = ()  # groups of tasks, such as a set's, whose manifests no stage may keep
    is_due: bool = False  # for what is gone, though no task is stale
    in_summary: bool = True  # false where another step already counts the same utterances
    # Given the stale tasks, gives steps that do most of their work first, and the tasks as they then are to run.
    # The results of those steps are removed afterwards, so only these tasks say whether the stage is done.
    divide: Callable[[list[Task]], tuple[list["Step"], list[Task]]] | None = None
