"""A corpus's rows in a temporary database: given ids, grouped by recording, and put into the sets that they name."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from khumbu.corpora.corpus import POOL, Entry
from khumbu.corpora.custom.rows import Row, id_from_path
from khumbu.corpora.fields import Labels
from khumbu.digests import digest

TRAIN = "train"
_SCHEMA = """
CREATE TABLE recordings (set_name TEXT, id TEXT, audio TEXT, source TEXT, PRIMARY KEY (set_name, id));
CREATE TABLE utterances (set_name TEXT, id TEXT, source TEXT, PRIMARY KEY (set_name, id));
CREATE TABLE rows (set_name TEXT, recording TEXT, start REAL, id TEXT, path TEXT, channel INTEGER, row BLOB);
CREATE TABLE unnamed (id TEXT, row BLOB);
"""


class Catalogue:
    """On disk, so that memory does not grow with the corpus, whatever order its rows come in."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._db = sqlite3.connect("")  # a temporary file that has no name
        self._db.executescript(_SCHEMA)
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
            self._name_recording(row, set_name)
        if not segment.id:
            is_whole = not segment.start and segment.end is None
            span = "" if is_whole else f"-{round(segment.start * 1000):08d}-{round((segment.end or 0) * 1000):08d}"
            segment.id = row.recording + span
        if (
            not segment.fault
            and not segment.dropped
            and (first := self._claim("utterances", set_name, segment.id, row.source))
        ):
            segment.fault = f"duplicate id: {row.source} repeats {first[0]}"
        # Rows without audio are kept apart from any recording of the same name.
        recording = row.recording if row.path is not None else f"{segment.id} "
        place = f"{row.path}#{row.member.place}" if row.member else row.path
        values = set_name, recording, segment.start, segment.id, place, row.channel, msgspec.json.encode(row)
        self._db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", values)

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

    def settle_sets(self) -> list[str]:
        """Where the corpus names any sets, what lies in none goes to train. Gives notices."""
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

    def _merge_into_train(self) -> Iterator[str]:
        """A table of everything may lie beside the tables of its sets."""
        is_same = "r.path = rows.path AND r.start = rows.start AND r.channel IS rows.channel"
        in_a_set = f"SELECT 1 FROM rows AS r WHERE {is_same} AND r.set_name != ''"
        if repeats := self._db.execute(f"DELETE FROM rows WHERE set_name = '' AND EXISTS ({in_a_set})").rowcount:
            yield f"rows that only repeat an utterance of a named set: {repeats:,}"
        self._db.execute("INSERT INTO unnamed SELECT id, row FROM rows WHERE set_name = ''")
        if count := self._db.execute("DELETE FROM rows WHERE set_name = ''").rowcount:
            yield f"utterances in no folder or file that is named like a set, which go to {TRAIN}: {count:,}"
        for (data,) in self._db.execute("SELECT row FROM unnamed"):
            self._add(msgspec.structs.replace(msgspec.json.decode(data, type=Row), set=TRAIN))

    def merged_into_train(self) -> Iterator[str]:
        return (name for (name,) in self._db.execute("SELECT id FROM unnamed"))

    def sizes(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT set_name, COUNT(*) FROM rows GROUP BY set_name ORDER BY set_name"))

    def unlisted(self, paths: Iterable[str]) -> Iterator[str]:
        return (path for path in paths if not self._db.execute("SELECT 1 FROM rows WHERE path = ?", (path,)).fetchone())

    def entries(self, set_name: str) -> Iterator[Entry]:
        query = "SELECT recording, row FROM rows WHERE set_name = ? ORDER BY recording, start, id, rowid"
        decode = msgspec.json.Decoder(Row).decode
        for name, group in itertools.groupby(self._db.execute(query, (set_name,)), key=lambda found: found[0]):
            first, *others = (decode(data) for _, data in group)
            for row in (first, *others) if self._labels else ():
                (row.segment.custom or {}).update((n, row.numbers[n]) for n in self._labels & row.numbers.keys())
            segments = [row.segment for row in (first, *others)]
            yield Entry(name, first.path, segments, first.declared_seconds, first.channel, first.command, first.member)
