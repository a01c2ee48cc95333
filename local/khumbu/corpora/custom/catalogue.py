"""A corpus's rows in a temporary database: given ids, grouped by recording, and divided into sets."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from khumbu.corpora.corpus import Entry
from khumbu.corpora.custom.rows import Row, id_from_path
from khumbu.digests import digest, rank

TRAIN, DEV = "train", "dev"
_SCHEMA = """
CREATE TABLE recordings (set_name TEXT, id TEXT, audio TEXT, source TEXT, PRIMARY KEY (set_name, id));
CREATE TABLE utterances (set_name TEXT, id TEXT, source TEXT, PRIMARY KEY (set_name, id));
CREATE TABLE rows (set_name TEXT, recording TEXT, start REAL, id TEXT, path TEXT, speaker TEXT, row BLOB);
"""
_UNNAMED = ""


class Catalogue:
    """On disk, so that memory does not grow with the corpus, whatever order its rows come in."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._db = sqlite3.connect("")  # a temporary file that has no name
        self._db.executescript(_SCHEMA)
        for row in rows:
            self._add(row)
        self._db.execute("CREATE INDEX by_path ON rows (path, start)")

    def _add(self, row: Row) -> None:
        set_name, segment = row.set or _UNNAMED, row.segment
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
        values = set_name, recording, segment.start, segment.id, row.path, segment.speaker, msgspec.json.encode(row)
        self._db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def _name_recording(self, row: Row, set_name: str) -> None:
        audio, stated = digest([row.path, row.channel, row.command]), row.recording
        row.recording = stated or id_from_path(row.path or "")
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

    def divide(self, dev_fraction: float, seed: int) -> list[str]:
        """Give each row a set. Gives notices."""
        sizes = self.sizes()
        notices = []
        if list(sizes) == [_UNNAMED]:
            notices += self._hold_out(dev_fraction * sizes[_UNNAMED], seed)
        elif _UNNAMED in sizes:
            notices += self._merge_into_train()
        self._db.execute("UPDATE rows SET set_name = ? WHERE set_name = ?", (TRAIN, _UNNAMED))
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
        in_a_set = "SELECT 1 FROM rows AS r WHERE r.path = rows.path AND r.start = rows.start AND r.set_name != ''"
        if repeats := self._db.execute(f"DELETE FROM rows WHERE set_name = '' AND EXISTS ({in_a_set})").rowcount:
            yield f"rows that only repeat an utterance of a named set: {repeats:,}"
        self._db.execute("CREATE TABLE unnamed AS SELECT row FROM rows WHERE set_name = ''")
        if count := self._db.execute("DELETE FROM rows WHERE set_name = ''").rowcount:
            yield f"utterances in no folder or file that is named like a set, which go to {TRAIN}: {count:,}"
        for (data,) in self._db.execute("SELECT row FROM unnamed"):
            self._add(msgspec.structs.replace(msgspec.json.decode(data, type=Row), set=TRAIN))

    def _hold_out(self, wanted: float, seed: int) -> list[str]:
        """Whole speakers, or else whole recordings, in seeded order, while each brings dev nearer its size."""
        (speakers,) = self._db.execute("SELECT COUNT(DISTINCT speaker) FROM rows WHERE path IS NOT NULL").fetchone()
        group = "COALESCE(speaker, recording)" if speakers > 1 else "recording"
        self._db.create_function("place", 1, lambda key: rank(key, seed) >> 1, deterministic=True)
        groups = f"SELECT {group} AS key, COUNT(*) AS size FROM rows WHERE path IS NOT NULL GROUP BY key"
        (count,) = self._db.execute(f"SELECT COUNT(*) FROM ({groups})").fetchone()
        if wanted < 0.5 or count < 2:
            return ["the corpus is too small for --dev-fraction to hold any of it out"] if wanted else []
        chosen: list[str] = []
        size = 0
        for key, own in self._db.execute(f"{groups} ORDER BY place(key)"):
            if size + own / 2 <= wanted and len(chosen) < count - 1:
                chosen.append(key)
                size += own
        if not chosen:
            chosen.append(self._db.execute(f"{groups} ORDER BY size, place(key)").fetchone()[0])
        self._db.execute("CREATE TABLE held_out (key TEXT PRIMARY KEY)")
        self._db.executemany("INSERT INTO held_out VALUES (?)", ((key,) for key in chosen))
        self._db.execute(f"UPDATE rows SET set_name = ? WHERE path IS NOT NULL AND {group} IN held_out", (DEV,))
        unit = "speakers" if speakers > 1 else "recordings"
        return [f"the corpus names no sets, so --dev-fraction holds out {len(chosen):,} of its {count:,} {unit} as dev"]

    def sizes(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT set_name, COUNT(*) FROM rows GROUP BY set_name ORDER BY set_name"))

    def unlisted(self, paths: Iterable[str]) -> Iterator[str]:
        return (path for path in paths if not self._db.execute("SELECT 1 FROM rows WHERE path = ?", (path,)).fetchone())

    def entries(self, set_name: str) -> Iterator[Entry]:
        query = "SELECT recording, row FROM rows WHERE set_name = ? ORDER BY recording, start, id, rowid"
        decode = msgspec.json.Decoder(Row).decode
        for name, group in itertools.groupby(self._db.execute(query, (set_name,)), key=lambda found: found[0]):
            first, *others = (decode(data) for _, data in group)
            segments = [row.segment for row in (first, *others)]
            yield Entry(name, first.path, segments, first.declared_seconds, first.channel, first.command)
