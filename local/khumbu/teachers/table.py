"""The teachers, by the model_type of their config.json. Light enough for planning."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from khumbu.code.reference import Reference
from khumbu.errors import UserError
from khumbu.models.device import Device
from khumbu.models.folder import read_description
from khumbu.teachers.config import TeacherConfig, read_mert_config, read_wav2vec2_config, read_whisper_config

if TYPE_CHECKING:
    from khumbu.teachers.teacher import Teacher


class Kind(NamedTuple):
    title: str
    read_config: Callable[[Path, str], TeacherConfig]
    load: str  # names what takes the folder, a layer, the precision and a device


TEACHERS = {
    "wav2vec2": Kind("wav2vec2", read_wav2vec2_config, "khumbu.teachers.teacher:Teacher"),
    "hubert": Kind("HuBERT", read_wav2vec2_config, "khumbu.teachers.teacher:Teacher"),
    "wavlm": Kind("WavLM", read_wav2vec2_config, "khumbu.teachers.teacher:Teacher"),
    **dict.fromkeys(("music_hubert", "mert_model"), Kind("MERT", read_mert_config, "khumbu.teachers.teacher:Teacher")),
    "whisper": Kind("Whisper", read_whisper_config, "khumbu.teachers.whisper:load_whisper"),
}


def _kind_of(folder: Path, name: str) -> Kind:
    if folder.is_file():
        raise UserError(f"{name} is a file. Name a folder that transformers' save_pretrained wrote.")
    if (found := read_description(folder, "config.json").get("model_type")) not in list(TEACHERS):
        *others, last = dict.fromkeys(kind.title for kind in TEACHERS.values())
        raise UserError(f"{name} is a model of type {found!r}; it must be a {', '.join(others)} or {last} model.")
    return TEACHERS[found]


def read_teacher_config(folder: Path, name: str) -> TeacherConfig:
    """`name` is what messages call it, with the option that named it."""
    return _kind_of(folder, name).read_config(folder, name)


def load_teacher(folder: Path, layer: int | None, precision: str, device: Device) -> "Teacher":
    """With no layer, it gives what its `words` makes a transcript of."""
    teacher: Teacher = Reference.to(_kind_of(folder, str(folder)).load)(folder, layer, precision, device)
    return teacher
