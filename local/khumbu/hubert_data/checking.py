"""Checking any such folder, for all that fairseq would fail on, warn of, or silently misread."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from khumbu.arrays import Array
from khumbu.digests import Digest, digest, file_digest
from khumbu.errors import UserError
from khumbu.hubert_data.folder import SEQUENCE, HubertDir, LabelSet, read_description
from khumbu.hubert_data.labels import Labels, MappedLabels, TextLabels, measured_rate, require_same_rows
from khumbu.hubert_data.tables import Table, plain_lines, read_dictionary

TOLERANCE_SECONDS = 0.1  # fairseq's
_SHOWN_A_FILE = 3
_NOT_LABELS = ("tsv", "npy", "txt", "json", "bak", "orig", "log", "gz")


class Check:
    """Making one runs it."""

    def __init__(
        self, data: HubertDir, label_dir: HubertDir, names: tuple[str, ...] = (), rate: float | None = None
    ) -> None:
        self.faults: list[str] = []
        self.label_sets: dict[str, LabelSet] = {}
        self.seconds: dict[str, Array] = {}  # of each split's rows
        self.sample_rates: set[int] = set()
        self.contents = Digest()  # of the rows and their labels, wherever they lie
        self._data, self._label_dir, self._rate = data, label_dir, rate
        self._recorded, self._times = read_description(label_dir).labels, Counter[str]()
        if not (splits := data.splits()):
            raise UserError(f"{data.root} has no .tsv file. Name the folder that holds train.tsv.")
        dictionaries = {}
        for name in names or self._names(splits):
            with self._noting(name):
                dictionaries[name] = read_dictionary(label_dir.dictionary(name))
        for split in splits:
            with self._noting(split):
                self._check_split(split, dictionaries)
        with self._noting("shards"):
            self._check_shards(splits)
        self.faults += [
            f"{about}: {n - _SHOWN_A_FILE:,} more faults" for about, n in self._times.items() if n > _SHOWN_A_FILE
        ]

    @contextmanager
    def _noting(self, about: str) -> Iterator[None]:
        try:
            yield
        except UserError as fault:
            self._times[about] += 1
            if self._times[about] <= _SHOWN_A_FILE:
                self.faults.append(str(fault))

    def _names(self, splits: list[str]) -> list[str]:
        """Also of labels that lack their dictionary."""
        found = {path.suffix[1:] for path in self._label_dir.root.iterdir() if path.stem in splits} - {"", *_NOT_LABELS}
        if not (names := list(dict.fromkeys([*self._label_dir.label_names(), *sorted(found)]))):
            raise UserError(
                f"{self._label_dir.root} has no labels and no dictionaries; --label-dir names their folder."
            )
        return names

    def _check_split(self, split: str, dictionaries: dict[str, dict[bytes, int]]) -> None:
        table = Table(self._data.table(split))
        self.contents.add([split, table.lengths.tobytes()])
        seconds = self.seconds[split] = np.zeros(len(table))
        for row in range(len(table)):
            with self._noting(table.path.name):
                self.sample_rates.add(rate := table.rate(row))
                seconds[row] = table.lengths[row] / rate
        for name, ids in dictionaries.items():
            text, padded = self._label_dir.labels(split, name), self._label_dir.padded_labels(split, name)
            noting = partial(self._noting, text.name)
            with noting():
                forms: list[Labels] = [TextLabels(text, ids), *([MappedLabels(padded, ids)] if padded.exists() else [])]
                for form in forms:
                    require_same_rows(form, table)
                self.contents.add(file_digest(text))
                if name not in self.label_sets:
                    self.label_sets[name] = self._label_set(name, forms[0], seconds)
                for row in range(len(table)):
                    with noting():
                        _check_row(forms, row, self.label_sets[name].rate, seconds[row])

    def _label_set(self, name: str, labels: Labels, seconds: Array) -> LabelSet:
        recorded = self._recorded.get(name)
        rate = self._rate or (recorded.rate if recorded else measured_rate(name, labels, seconds))
        # Another clustering has the same dictionary, but shows in any row.
        origin = recorded.origin if recorded else "" if rate == SEQUENCE else next(plain_lines(labels.path))
        return LabelSet(rate, digest([origin, file_digest(self._label_dir.dictionary(name))]))

    def _check_shards(self, splits: list[str]) -> None:
        for count in sorted(
            {int(found[1]) for split in splits if (found := re.fullmatch(r"train_\d+_(\d{1,6})", split))}
        ):
            for shard in (HubertDir.shard(number, count) for number in range(count)):
                if shard not in splits:
                    raise UserError(f"{self._data.table(shard)} is missing, of {count} shards.")


def _check_row(forms: list[Labels], row: int, rate: float, seconds: float) -> None:
    text, *others = (form.read(row) for form in forms)
    where = f"{forms[0].path}:{row + 1}"
    if rate != SEQUENCE and seconds and abs(len(text) / rate - seconds) > max(TOLERANCE_SECONDS, 1 / rate):
        raise UserError(
            f"{where}: {len(text):,} labels at {rate:g} a second last {len(text) / rate:.2f} s, and the audio "
            f"{seconds:.2f} s. Are the rows in the tsv's order, and is --label-rate right?"
        )
    if others and not np.array_equal(text, others[0]):
        raise UserError(
            f"{where}: row {row} of {forms[1].path.name} has other labels. Label k must be stored as k + 4."
        )
