"""Which folders and tables name a set. A word such as `test` in a name is not enough: `blood test` is none."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from khumbu.errors import UserError

ROLE_WORDS = {
    "train_sets": ("train", "training"),
    "dev_sets": ("dev", "devel", "development", "val", "valid", "validation"),
    "test_sets": ("test", "testing", "eval", "evaluation"),
}
_ROLE_OF_WORD = {word: role for role, words in ROLE_WORDS.items() for word in words}
_QUALIFIERS = frozenset(
    """set sets data dataset split subset part clean other audio wav wavs clips files speech text txt h hr hrs hours
    manifest list filelist metadata meta cv all full""".split()  # noqa: SIM905
)
TABLES = re.compile(r"\.(csv|tsv|psv|tab|jsonl?|ndjson|txt|lst|list|xls[xm]?|ods|parquet|tar)(\.gz)?$", re.IGNORECASE)
_PROSE = re.compile(r".* .*|[A-Z][a-z]+([_-][A-Z][a-z]+)+")


def _words(name: str) -> list[str]:
    return re.findall(
        r"[a-z]+|[^\W\d_a-z]+", re.sub(r"(train|dev|valid|test|eval)(set|data)\b", r"\1 \2", name.lower())
    )


def role_word(name: str) -> str | None:
    """The last word of a name that is like train, dev, valid or test."""
    return next((word for word in reversed(_words(name)) if word in _ROLE_OF_WORD), None)


def role_of(set_name: str) -> str | None:
    return _ROLE_OF_WORD.get(role_word(set_name) or "")


def _other_words(name: str) -> list[str]:
    return [word for word in _words(name) if word not in _ROLE_OF_WORD and word not in _QUALIFIERS]


def is_plain_set_name(name: str) -> bool:
    """Such as `dev`, `Test Set` or `train-clean-100`."""
    return bool(role_word(name)) and not _other_words(name)


def as_set_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text).strip("_.+-")[:100]


class SetNames:
    """`known` are sets that the user has named or the work directory has. `by_name` is --sets-by-name."""

    def __init__(
        self, folder: Path, known: Iterable[str] = (), by_name: bool | None = None, is_one_table: bool = False
    ) -> None:
        self._folder, self._known, self._by_name, self._is_one_table = folder, set(known), by_name, is_one_table
        self._of_folder: dict[str, str | None] = {"": None}

    def of_folders(self, path: str) -> str | None:
        """The first folder of a path within the corpus that is a set."""
        return None if path.startswith("/") else self._of(path.rpartition("/")[0].rstrip("/"))

    def of_table(self, path: str, is_a_shard: bool = False) -> str | None:
        """By its folders, or else by its own name: `train_manifest.json` is train."""
        folder, name = os.path.split(path)
        if (found := self.of_folders(path)) or not (word := role_word(stem := _stem(name))):
            return found
        beside = [] if self._is_one_table else filter(TABLES.search, self._beside(folder, name, False))
        others = [each for each in map(_stem, beside) if each != stem]
        if not self._is_a_set(path, stem, word, others, not others):
            return None
        return as_set_name(stem) if is_a_shard and is_plain_set_name(stem) else word

    def of_sheet(self, where: str, title: str, titles: list[str]) -> str | None:
        name, others = as_set_name(title.lower()), [each for each in titles if each != title]
        return name if role_word(title) and self._is_a_set(where, title, name, others, not others) else None

    def _of(self, folder: str) -> str | None:
        if folder not in self._of_folder:
            above, name = os.path.split(folder)
            if not (found := self._of(above)) and role_word(name):
                others = self._beside(above, name, True)
                is_all = not others and not any(self._beside(*os.path.split(each), True) for each in _ancestors(above))
                found = as_set_name(name) if self._is_a_set(folder, name, as_set_name(name), others, is_all) else None
            self._of_folder[folder] = found
        return self._of_folder[folder]

    def _beside(self, folder: str, name: str, are_folders: bool) -> list[str]:
        if not (self._folder / folder).is_dir():
            return []
        with os.scandir(self._folder / folder) as scan:
            others = (each for each in scan if each.name != name and not each.name.startswith((".", "__MACOSX")))
            return [each.name for each in others if each.is_dir() == are_folders]

    def _is_a_set(self, path: str, name: str, set_name: str, others: list[str], is_all: bool) -> bool:
        if is_plain_set_name(name):
            return True
        if self._by_name is not None:
            return self._by_name
        if set_name in self._known and not is_plain_set_name(set_name):
            return True
        roles, is_prose = {role_of(name)}, bool(_PROSE.fullmatch(name))
        partners = [
            each for each in others if len(both := roles | {role_of(each)} - {None}) > 1 and "train_sets" in both
        ]
        if any(
            _other_words(each) == _other_words(name) or not (is_prose or _PROSE.fullmatch(each)) for each in partners
        ):
            return True
        beside_a_set = any(map(is_plain_set_name, others))
        if is_prose and not beside_a_set:
            return False
        if not is_prose and (beside_a_set or is_all or set_name in self._known - {"train", "dev"}):
            return True
        raise UserError(
            f"{self._folder / path} has the word {role_word(name)!r} in its name, and nothing else shows whether it "
            "is a set. Give --sets-by-name true if such names are sets, or false if they are not."
        )


def _stem(name: str) -> str:
    """Without its ending, or its number among shards."""
    return re.sub(r"[-_.]\d+(-of-\d+)?(-[0-9a-f]{8,})?$", "", name.partition(".")[0])


def _ancestors(folder: str) -> list[str]:
    parts = folder.split("/") if folder else []
    return ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
