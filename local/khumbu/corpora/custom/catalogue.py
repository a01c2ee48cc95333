"""A corpus's rows in a temporary database: given ids, grouped by recording, and put into the sets that they name."""

import itertools
import math
import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from khumbu.corpora.corpus import POOL, Entry
from khumbu.corpora.custom.reading import Unused
from khumbu.corpora.custom.rows import Row, id_from_path, lies_outside
from khumbu.corpora.fields import Labels
from khumbu.digests import digest
from khumbu.errors import UserError

TRAIN = "train"
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32000;
CREATE TABLE recordings (set_name TEXT, id TEXT, audio TEXT, source TEXT, PRIMARY KEY (set_name, id));
CREATE TABLE utterances (set_name TEXT, id TEXT, source TEXT, origin TEXT, PRIMARY KEY (set_name, id));
CREATE TABLE rows (set_name TEXT, recording TEXT, start REAL, id TEXT, path TEXT, channel INT, origin TEXT, row BLOB);
CREATE TABLE unnamed (id TEXT, row BLOB);
"""


class Catalogue:
    """On disk, so that memory does not grow with the corpus, whatever order its rows come in."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._db = sqlite3.connect("")  # a temporary file that has no name
        self._db.executescript(_SCHEMA)
        self._named: tuple[object, str] = None, ""  # the last row's audio, and its recording's id
        self.may_name_outside = False  # files that a walk of the corpus's folder does not come to
        labels = Labels()
        for row in rows:
            self._add(row)
            for pair in row.numbers.items():
                labels.add(*pair)
        self._labels = labels.names
        self._db.execute("CREATE INDEX by_path ON rows (path, start)")

    def _add(self, row: Row) -> None:
        set_name, segment = row.set or POOL, row.segment
        if row.path is not None:
            if (audio := (set_name, row.path, row.channel, row.command, row.member, row.recording)) == self._named[0]:
                row.recording = self._named[1]
            else:
                self.may_name_outside |= bool(row.command) or lies_outside(row.path)
                self._name_recording(row, set_name)
                self._named = row.path and audio, row.recording
        if not segment.id:
            is_whole = not segment.start and segment.end is None
            span = "" if is_whole else f"-{round(segment.start * 1000):08d}-{round((segment.end or 0) * 1000):08d}"
            segment.id = row.recording + span
        first = (
            None
            if segment.fault or segment.dropped
            else self._claim("utterances", set_name, segment.id, row.source, row.origin)
        )
        if first and first[1] != row.origin and segment.id.isdecimal():  # each file numbers its rows afresh
            segment.id = f"{id_from_path(row.origin.rpartition('.')[0])}-{segment.id}"
            first = self._claim("utterances", set_name, segment.id, row.source, row.origin)
        if first:
            segment.fault = f"duplicate id: {row.source} repeats {first[0]}"
        # Rows without audio are kept apart from any recording of the same name.
        recording = row.recording if row.path is not None else f"{segment.id} "
        place = f"{row.path}#{row.member.place}" if row.member else row.real_path or row.path
        values = (
            set_name,
            recording,
            segment.start,
            segment.id,
            place,
            row.channel,
            row.origin,
            msgspec.json.encode(row),
        )
        self._db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)

    def _name_recording(self, row: Row, set_name: str) -> None:
        audio, stated = digest([row.path, row.channel, row.command, *filter(None, [row.member])]), row.recording
        row.recording = stated or id_from_path(row.path or "") + ("" if row.channel is None else f"-ch{row.channel}")
        first = self._claim("recordings", set_name, row.recording, audio, row.source)
        if first and first[0] != audio and stated:
            row.segment.fault = f"duplicate recording id {stated}: {row.source} and {first[1]} name different audio"
            row.path = None
        elif first and first[0] != audio:  # as for a.wav beside a.mp3
            row.recording += f"-{audio[:8]}"

    def _claim(self, table: str, set_name: str, name: str, *values: str) -> tuple[str, ...] | None:
        """What the first to claim this id gave with it, if this is not the first."""
        marks = ", ?" * len(values)
        if self._db.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?{marks})", (set_name, name, *values)).rowcount:
            return None
        found = self._db.execute(f"SELECT * FROM {table} WHERE set_name = ? AND id = ?", (set_name, name)).fetchone()
        return tuple(found[2:])

    def settle_sets(self, unused: Unused) -> list[str]:
        """Where the corpus names any sets, what lies in none goes to train. Gives notices."""
        self._drop_repeats(unused)
        self._reject_stacked()
        sizes = self.sizes()
        notices = list(self._merge_into_train()) if POOL in sizes and len(sizes) > 1 else []
        shared = (
            "SELECT GROUP_CONCAT(DISTINCT set_name) AS sets FROM rows WHERE path IS NOT NULL GROUP BY path, start, id"
        )
        for sets, count in self._db.execute(
            f"SELECT sets, COUNT(*) FROM ({shared}) WHERE INSTR(sets, ',') GROUP BY sets"
        ):
            notices.append(f"utterances that are in each of the sets {sets.replace(',', ', ')}: {count:,}")
        return notices

    def _drop_repeats(self, unused: Unused) -> None:
        """A table of everything may lie beside those of its sets, a workbook beside its CSV, a link beside a folder."""
        each_audio = "SELECT path, channel FROM rows WHERE path NOT NULL GROUP BY path, channel"
        for audio in self._db.execute(f"{each_audio} HAVING COUNT(DISTINCT origin || set_name) > 1").fetchall():
            found = self._db.execute("SELECT rowid, row FROM rows WHERE path = ? AND channel IS ?", audio)
            rows, kept = {number: msgspec.json.decode(data, type=Row) for number, data in found}, list[Row]()
            for number, row in sorted(rows.items(), key=lambda pair: _rank(pair[1])):
                rivals = (
                    each
                    for each in kept
                    if (each.set == row.set and each.origin != row.origin) or (each.set and not row.set)
                )
                if row.command or not (first := next((each for each in rivals if _repeats(row, each)), None)):
                    kept.append(row)
                    continue
                self._db.execute("DELETE FROM rows WHERE rowid = ?", (number,))
                unused.add(row.source, "repeats of an utterance", f"as {first.source}")

    def _reject_stacked(self) -> None:
        """Of a table's rows that give the same audio different texts, none can be told to be the right one."""
        stacks = "SELECT GROUP_CONCAT(rowid) FROM rows WHERE origin != '' AND path NOT NULL"
        for (numbers,) in self._db.execute(
            f"{stacks} GROUP BY path, start, channel, set_name HAVING COUNT(*) > 1"
        ).fetchall():
            found = self._db.execute(f"SELECT rowid, row FROM rows WHERE rowid IN ({numbers})")
            rows = {number: msgspec.json.decode(data, type=Row) for number, data in found}
            texts = {(row.segment.end, row.segment.text): row.source for row in rows.values() if _has_usable_text(row)}
            for number, row in rows.items():
                rivals = (
                    each for (end, text), each in texts.items() if end == row.segment.end and text != row.segment.text
                )
                if _has_usable_text(row) and (rival := next(rivals, None)):
                    row.segment.fault = f"{row.source} and {rival} give the same audio different texts"
                    self._db.execute("UPDATE rows SET row = ? WHERE rowid = ?", (msgspec.json.encode(row), number))

    def _merge_into_train(self) -> Iterator[str]:
        self._db.execute("INSERT INTO unnamed SELECT id, row FROM rows WHERE set_name = ''")
        count = self._db.execute("DELETE FROM rows WHERE set_name = ''").rowcount
        for (data,) in self._db.execute("SELECT row FROM unnamed"):
            if (row := msgspec.json.decode(data, type=Row)).lacks_set and not row.segment.fault:
                row.segment.fault, count = (
                    f"{row.source} names no set, though other rows do; fill in its cell",
                    count - 1,
                )
            self._add(msgspec.structs.replace(row, set=TRAIN))
        if count:
            yield f"utterances in no folder or file that is named like a set, which go to {TRAIN}: {count:,}"

    def merged_into_train(self) -> Iterator[str]:
        return (name for (name,) in self._db.execute("SELECT id FROM unnamed"))

    def sizes(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT set_name, COUNT(*) FROM rows GROUP BY set_name ORDER BY set_name"))

    def names(self, path: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM rows WHERE path = ?", (path,)).fetchone())

    def entries(self, set_name: str) -> Iterator[Entry]:
        query = "SELECT recording, row FROM rows WHERE set_name = ? ORDER BY recording, start, id, rowid"
        decode = msgspec.json.Decoder(Row).decode
        for name, group in itertools.groupby(self._db.execute(query, (set_name,)), key=lambda found: found[0]):
            first, *others = (decode(data) for _, data in group)
            for row in (first, *others) if self._labels else ():
                (row.segment.custom or {}).update((n, row.numbers[n]) for n in self._labels & row.numbers.keys())
            _reject_open_ends([first, *others])
            segments = [row.segment for row in (first, *others)]
            yield Entry(
                name,
                first.path,
                segments,
                first.declared_seconds,
                first.channel,
                first.command,
                first.member,
                first.language,
            )


def _reject_open_ends(rows: list[Row]) -> None:
    """Of one recording, by their starts. Only the last can run to its end without taking in another's speech."""
    for row in rows:
        if row.lacks_end and not row.segment.fault and row.segment.start < rows[-1].segment.start:
            row.segment.fault = f"{row.source} has no end, though {rows[-1].source} starts later in the same audio"


def _has_usable_text(row: Row) -> bool:
    return (
        bool(row.segment.text) and not row.command and (row.segment.fault or "duplicate id").startswith("duplicate id")
    )


def _rank(row: Row) -> tuple[bool, ...]:
    return not row.set, not (row.segment.text or row.segment.text_path), row.real_path != row.path


def _repeats(row: Row, first: Row) -> bool:
    """Two sources that give the same audio must agree."""
    own, other = row.segment, first.segment
    shared = min(own.end or math.inf, other.end or math.inf) - max(own.start, other.start)
    is_same = (
        abs(own.start - other.start) < 0.01 and abs((own.end or other.end or 0) - (other.end or own.end or 0)) < 0.01
    )
    has_two_voices = own.speaker and other.speaker and own.speaker != other.speaker
    if not is_same and (shared < 0.5 or has_two_voices or row.set != first.set):
        return False
    if own.text and other.text and (own.text.split() != other.text.split() or has_two_voices or not is_same):
        one, two = (f"{each.source} has {each.segment.text!r:.60}" for each in (first, row))
        raise UserError(
            f"two sources give {row.path} different texts, times or speakers: {one}, and {two}. "
            "Remove the wrong one, or name the right one in --corpus-dir or --corpus-format."
        )
    return True
