"""Writing data/hubert/. One task writes every table, label file and dictionary, so they cannot disagree."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from pathlib import Path

import h5py
import msgspec
import numpy as np

from khumbu.counts import Amount
from khumbu.digests import digest
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.errors import Dropped, Rejected, UserError
from khumbu.exports.hubert_audio import Pieces, fits_a_row
from khumbu.exports.labels import TEXT_LABELS, Family, Shard
from khumbu.hubert_data.folder import SEQUENCE, Description, HubertDir, LabelSet
from khumbu.hubert_data.labels import LabelWriter
from khumbu.hubert_data.tables import SPECIAL_SYMBOLS
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.table.columns import Row, rows_of, with_fields
from khumbu.table.joining import accounted
from khumbu.table.weighting import times_in_an_epoch
from khumbu.text.tags import UNKNOWN_TAG

_WORD_END = "|"
_MANY_CELLS, _MOST_PADDING = 10**9, 30


class _Row(msgspec.Struct, array_like=True, gc=False):
    shard: int
    file: str
    length: int
    frames: list[tuple[str, str, int, int]]  # for each family, an archive, a key in it and a span
    tokens: dict[str, list[str]]


class _Split:
    """Its rows are first listed on disk, since the files start with what only all the rows tell."""

    def __init__(self, job: Job, name: str, shards: list[Shard]) -> None:
        self._job, self.name, self._shards, self._folder = job, name, shards, HubertDir(job.path("folder"))
        self._families, self._listing = job.param("families", list[Family]), job.scratch(self._folder.table(name))
        self._text_labels = [name for name in TEXT_LABELS if name in job.settings["label_sets"]]
        self._samples, self._longest_row = 0, (0, "")
        self.size, self._root, self._longest = 0, "", Counter[str]()

    def list_rows(self, accounts: Accounts, uses: dict[str, Counter[str]]) -> None:
        with jsonl.Writer(self._listing) as listing:
            for row in self._rows(accounts):
                listing.write(row)
                self.size, self._samples = self.size + 1, self._samples + row.length
                self._longest_row = max(self._longest_row, (row.length, row.file))
                if not row.file.startswith(f"{self._root}/") or not self._root:
                    self._root = os.path.commonpath([self._root or row.file, os.path.dirname(row.file)])
                lengths = {
                    f.prefix: end - first for f, (*_, first, end) in zip(self._families, row.frames, strict=True)
                }
                self._longest |= Counter(lengths | {name: len(tokens) for name, tokens in row.tokens.items()})
                for name, tokens in row.tokens.items():
                    uses[name].update(tokens)
        (length, file), cells = self._longest_row, self.size * max(self._longest.values(), default=0)
        if cells > _MANY_CELLS and self.size * length > _MOST_PADDING * self._samples:
            raise UserError(
                f"{file} is over {_MOST_PADDING} times the average row, and each .npy file would be padded to it. "
                "Leave it out with --exclude-ids, or export without ltr and wrd, so that it is cut into windows."
            )

    def _rows(self, accounts: Accounts) -> Iterator[_Row]:
        root = self._job.work.root
        for number, shard in enumerate(self._shards):
            audio = {row.id: row for part in shard.audio.parts for row in jsonl.read(root / part.index, Pieces)}
            indexes = [rows_of(self._job, files) for files in shard.labels]
            listed = with_fields(self._job, shard.fields, 0, partial(self._rows_of, number, audio, indexes))
            for rows in accounted(shard.cuts.read(root), accounts, listed):
                yield from rows

    def _rows_of(
        self, shard: int, audio_of: dict[str, Pieces], indexes: list[Callable[[Cut], Row]], cut: Cut
    ) -> list[_Row]:
        if (audio := audio_of[cut.id]).fault:
            raise Rejected(audio.fault)
        if not (times := times_in_an_epoch(cut, self._shards[shard].weight, self._job.settings.get("seed", 0))):
            raise Dropped("by --weights")
        stored, tokens = [row_of(cut) for row_of in indexes], {n: _tokens(n, cut.text) for n in self._text_labels}
        rows, rate = [], self._job.settings["sample_rate"]
        for piece in audio.pieces:
            file = str(self._job.work.root / piece.file) if piece.file else cut.recording.sources[0].source
            if not fits_a_row(file):
                raise UserError(f"a tsv file cannot hold the path {file!r}. Use a folder with a plainer name.")
            frames = []
            for family, row in zip(self._families, stored, strict=True):
                first, end = (round(at * family.rate / rate) for at in (piece.first, piece.first + piece.length))
                frames.append((row.archive, row.key, first, row.shape[0] if piece is audio.pieces[-1] else end))
            rows.append(_Row(shard, file, piece.length, frames, tokens))
        return rows * times

    def write(self, symbols: dict[str, list[str]], shards: list[str]) -> None:
        self._write_tables([self.name])
        places = {name: {symbol: n for n, symbol in enumerate(symbols[name])} for name in self._text_labels}
        widths = {name: self._longest[family.prefix] for family in self._families for name in family.names}
        with ExitStack() as files:
            writers = {
                name: LabelWriter(
                    self._job.output,
                    self._folder,
                    files,
                    self.name,
                    name,
                    (self.size, widths.get(name, self._longest[name])),
                    own,
                )
                for name, own in symbols.items()
            }
            for _, rows in itertools.groupby(jsonl.read(self._listing, _Row), attrgetter("shard")):
                with ExitStack() as opened:
                    archives: dict[str, h5py.File] = {}
                    for row in rows:
                        for family, (path, key, first, end) in zip(self._families, row.frames, strict=True):
                            if path not in archives:
                                archives[path] = opened.enter_context(h5py.File(path, locking=False))
                            for name, labels in zip(family.names, archives[path][key][first:end].T, strict=True):
                                writers[name].write(labels)
                        for name, tokens in row.tokens.items():
                            writers[name].write(np.array([places[name][token] for token in tokens]))
                        self._job.advance(row.length / self._job.settings["sample_rate"])
        if shards:
            self._write_tables(shards)
            for writer in writers.values():
                writer.deal_out(shards, self.size)

    def _write_tables(self, splits: list[str]) -> None:
        with ExitStack() as files:
            paths = (self._job.output(self._folder.table(split)) for split in splits)
            tables = [files.enter_context(path.open("w", encoding="utf-8")) for path in paths]
            for table in tables:
                table.write(f"{self._root}\n")
            for table, row in zip(itertools.cycle(tables), jsonl.read(self._listing, _Row)):
                table.write(f"{row.file.removeprefix(self._root).lstrip('/')}\t{row.length}\n")


def _tokens(name: str, text: str | None) -> list[str]:
    if not text:
        raise Dropped("no text for ltr or wrd")
    if name == "ltr" and UNKNOWN_TAG.search(text):
        raise Dropped("texts with <unk>, which has no letters for ltr")
    if "\0" in text or (_WORD_END in text if name == "ltr" else set(text.split()) & set(SPECIAL_SYMBOLS)):
        raise Rejected(f"its text has a symbol that fairseq reserves in {name} labels")
    return text.split() if name == "wrd" else [letter for word in text.split() for letter in word + _WORD_END]


def write_folder(job: Job) -> None:
    families, count = job.param("families", list[Family]), job.settings["sharding_data"]
    folder = HubertDir(job.path("folder"))
    splits = [_Split(job, name, shards) for name, shards in job.param("splits", dict[str, list[Shard]]).items()]
    uses = {name: Counter[str]() for name in TEXT_LABELS if name in job.settings["label_sets"]}
    with Accounts(job, "hubert", job.param("taken", Amount)) as accounts:
        for split in splits:
            split.list_rows(accounts, uses)
    job.uses.clear()  # they are copied, not pointed to
    for split in splits:
        if not split.size:
            raise UserError(
                f"no utterance is left for {split.name}.tsv: {accounts.counts}; {', '.join(accounts.counts.notes)}."
            )
    if count > splits[0].size:
        raise UserError(f"--sharding-data {count}: there are only {splits[0].size} training rows.")
    description, dictionaries = Description(sample_rate=job.settings["sample_rate"]), {}
    for family in families:
        for name in family.names:
            dictionaries[name] = dict.fromkeys(map(str, range(family.size)), 1)
            description.labels[name] = LabelSet(family.rate, family.origin)
    for name, counts in uses.items():
        dictionaries[name] = _in_stable_order(counts, None if job.context.force else folder.dictionary(name))
        description.labels[name] = LabelSet(SEQUENCE, digest(list(dictionaries[name])))
    for name, dictionary in dictionaries.items():
        lines = "".join(f"{symbol} {times}\n" for symbol, times in dictionary.items())
        job.output(folder.dictionary(name)).write_text(lines, encoding="utf-8")
    for split in splits:
        shards = [HubertDir.shard(number, count) for number in range(count if split is splits[0] else 0)]
        split.write({name: list(dictionary) for name, dictionary in dictionaries.items()}, shards)
    job.output(folder.description).write_bytes(msgspec.json.format(msgspec.json.encode(description)))
    job.facts |= {"description": description, "rows": {split.name: split.size for split in splits}}


def _in_stable_order(counts: Counter[str], earlier: Path | None) -> dict[str, int]:
    """A symbol keeps its id when data is added. New ones follow, the commonest first."""
    known = earlier.read_text("utf-8", "replace").split()[::2] if earlier and earlier.is_file() else []
    return {symbol: counts[symbol] for symbol in (*known, *sorted(counts, key=lambda each: (-counts[each], each)))}
