"""Reading a table of corrections, and adding and removing its rows. All else in the file stays as it is."""

import fcntl
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from khumbu.digests import digest, file_state
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError, nearest
from khumbu.files import CORRECTIONS
from khumbu.settings.common import Settings
from khumbu.storage.atomic import replacing, sync
from khumbu.storage.text_files import TextFiles
from khumbu.timed_text.cues import parse_seconds

DROP, CONFIRM = "drop", "confirm"
COLUMNS = ("id", "text", "speaker", "start", "end", "action", "of_speaker", "audio", "sample")
_MOST_BYTES = 256 << 20
_LIKE_A_FORMULA = re.compile(r"'*[-=+@]")
_SPREADSHEETS_ERROR = re.compile(r"#(NAME\?|VALUE!|REF!|N/A|DIV/0!|ERROR!)|Err:\d{3}")


class Correction(NamedTuple):
    """A row. Its empty cells change nothing."""

    source: str  # its file and line
    id: str = ""
    text: str = ""
    speaker: str = ""
    start: float | None = None  # in the recording
    end: float | None = None
    action: str = ""
    of_speaker: str = ""
    audio: str = ""  # the identity of a recording and a span of it, which outlast any name
    sample: float = 0.0  # how far the random order had been reviewed, from 0 to 1

    @property
    def key(self) -> str:
        return digest(self[1:])

    def after(self, earlier: "Correction | None") -> "Correction":
        """Both as one. A new text or other borders take a cut back that was dropped."""
        if not earlier:
            return self
        stated: dict[str, Any] = {name: value for name, value in self._asdict().items() if value not in ("", None)}
        is_only_confirmed = self.action == CONFIRM and earlier.action == CONFIRM
        stated["action"] = self.action if self.action == DROP or is_only_confirmed else ""
        return earlier._replace(**stated)


def correction_files(settings: Settings, work_dir: Path) -> list[Path]:
    """The work directory's own comes last, so that its rows override the others'."""
    own, others = CORRECTIONS(WorkDir(work_dir)), list(map(Path, shlex.split(settings.corrections or "")))
    for path in (path for path in others if not path.is_file()):
        raise UserError(f'--corrections {path} is not a file. To do without, give --corrections "".')
    return [*(path for path in others if path != own), *([own] if own.is_file() else [])]


def corrections_in(files: list[Path]) -> list[Correction]:
    return [row for path in files for row in _read(path, file_state(path), path.stat().st_ino)]


@lru_cache(8)
def _read(path: Path, *state: object) -> list[Correction]:
    return [row for _, row in _Table(path).rows if row]


class _Table:
    """Each row with its text as it stands in the file."""

    def __init__(self, path: Path) -> None:
        text = TextFiles().text(path, _MOST_BYTES).lstrip("\n ") if path.exists() else ""
        self._path, (self.header, _, body) = path, text.partition("\n")
        self._separator = next((each for each in "\t,;" if each in self.header), "\t")
        cells = self.header.split(self._separator) if self.header else []
        self._names = [re.sub(r"[ -]", "_", cell.strip('" ').lower()) for cell in cells]
        if self.header and not {"id", "of_speaker"} & set(self._names):
            raise UserError(
                f"{path}:1: the first line must name the columns, with tabs between them: id, text and so on."
            )
        for name in self._names:
            if name in COLUMNS and self._names.count(name) > 1:
                raise UserError(f"{path}:1: there are two columns {name}.")
            if name not in COLUMNS and (meant := nearest(name, COLUMNS)) and meant not in self._names:
                raise UserError(f"{path}:1: the column {name} would be passed over. Did you mean {meant}?")
        self.rows = [(line, self._correction(f"{path}:{number}", cells)) for number, line, cells in self._split(body)]

    def _split(self, body: str) -> Iterator[tuple[int, str, list[str]]]:
        """A cell is in CSV's quotes only if they enclose all of it, so a text typed by hand may start with one."""
        end = self._separator
        # Quotes around both a tab and a line's end are those of two rows' texts.
        inside = r'(?:[^"\t]|"")*+|(?:[^"\n]|"")*+' if end == "\t" else r'(?:[^"]|"")*+'
        cell = re.compile(rf'(?:"({inside})"|([^{end}\n]*))({end}|\n|\Z)')
        at, number = 0, 2
        while at < len(body):
            first, cells, last = at, [], end
            while last == end and (found := cell.match(body, at)):
                cells.append(found[2] if found[1] is None else found[1].replace('""', '"'))
                at, last = found.end(), found[3]
            yield number, body[first:at].removesuffix("\n"), cells
            number += body.count("\n", first, at)

    def _correction(self, source: str, cells: list[str]) -> Correction | None:
        cells = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells]
        if not any(cells) or cells[0].startswith("# "):
            return None
        if cells[0].startswith(("<<<<<<<", "=======", ">>>>>>>")):
            raise UserError(
                f"{source}: git has marked a conflict here. Keep the rows that are right, and remove its marks."
            )
        if any(cells[len(self._names) :]):
            raise UserError(
                f"{source}: the row has more cells than there are columns. Has its text a {self._separator!r}?"
            )
        stated = {
            name: cell[1:] if cell[0] == "'" and _LIKE_A_FORMULA.match(cell) else cell
            for name, cell in zip(self._names, cells, strict=False)
            if cell and name in COLUMNS
        }
        try:
            return _checked(source, stated)
        except ValueError as error:
            raise UserError(f"{source}: {error}.") from None

    def add(self, cells: dict[str, str]) -> Correction:
        for name in (name for name in (*(() if self._names else COLUMNS[:6]), *cells) if name not in self._names):
            self._names.append(name)
            self.header += f"{self._separator}{name}" if self.header else name
        line = self._separator.join(self._cell(cells.get(name, "")) for name in self._names)
        row = self._correction("the change", next(self._split(line))[2])
        assert row
        self.rows.append((line, row))
        return row

    def _cell(self, text: str) -> str:
        text = " ".join(text.split())
        text = f"'{text}" if _LIKE_A_FORMULA.match(text) else text
        return '"' + text.replace('"', '""') + '"' if '"' in text or self._separator in text else text

    def write(self) -> None:
        with replacing(self._path.resolve()) as temporary:
            temporary.write_text(
                "".join(f"{line}\n" for line in (self.header, *(each for each, _ in self.rows))), "utf-8"
            )
            sync(temporary)
        sync(self._path.resolve().parent)


def _checked(source: str, stated: dict[str, str]) -> Correction:
    for name in (name for name, cell in stated.items() if _SPREADSHEETS_ERROR.fullmatch(cell)):
        raise ValueError(f"a spreadsheet has put its error, {stated[name]}, in place of the {name}")
    numbers: dict[str, float] = {
        name: parse_seconds(stated[name], "", True) for name in ("start", "end") if name in stated
    }
    numbers |= {"sample": float(stated["sample"].replace(",", "."))} if "sample" in stated else {}
    row = Correction(source)._replace(**stated | numbers | {"action": stated.get("action", "").lower()})  # type: ignore[arg-type]
    if row.action not in ("", DROP, CONFIRM):
        raise ValueError(f"the action is {stated['action'][:40]!r}, where it may be {DROP} or {CONFIRM}")
    if bool(row.id) == bool(row.of_speaker):
        raise ValueError("a row needs an id, or else an of_speaker")
    if row.of_speaker and (stated.keys() & {"text", "start", "end"} or row.action == CONFIRM):
        raise ValueError(f"a row with an of_speaker can only give a speaker, or the action {DROP}")
    if (row.start or 0) < 0 or (row.end is not None and row.end <= (row.start or 0)):
        raise ValueError("its start must be at least 0, and its end after its start")
    return row


@contextmanager
def _editing(work: WorkDir, path: Path) -> Iterator[_Table]:
    """It is read afresh under a lock, so that another page's rows, or those typed meanwhile, stay."""
    (lock := work.lock("corrections.tsv")).parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield (table := _Table(path))
        table.write()


def add_row(work: WorkDir, cells: Callable[[], dict[str, str]]) -> Correction:
    """`cells` is called under the lock. The row is on the disk when this returns."""
    with _editing(work, CORRECTIONS(work)) as table:
        return table.add(cells())


def remove_rows(work: WorkDir, path: Path, goes: Callable[[Correction], bool], only_last: bool = False) -> int:
    with _editing(work, path) as table:
        places = [place for place, (_, row) in enumerate(table.rows) if row and goes(row)][-1 if only_last else 0 :]
        for place in reversed(places):
            del table.rows[place]
    return len(places)
