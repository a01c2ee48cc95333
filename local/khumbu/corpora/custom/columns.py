"""The usual names of columns, and turning a record with them into a row."""

import math
import re
from collections.abc import Mapping, Sequence

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.locating import Ambiguous, Locator
from khumbu.corpora.custom.rows import Row, as_set_name, faulty, set_of_file, set_of_folders
from khumbu.errors import UserError, did_you_mean
from khumbu.settings.schema import Settings

# For each field, its names in order of preference, in lower case and without separators.
_NAMES = {
    "path": "audiofilepath audiopath audiofile audiofilename wavpath wavfile wavfilename filepath filename path audio "
    "wav file clip",
    "text": "text sentence transcript transcription rawtext normalizedtext words word wrd caption",
    "speaker": "speaker speakerid spk spkid clientid speakername",
    "start": "start starttime starttimes starttimems begin begintime onset offset startseconds startsec starts startms",
    "end": "end endtime endtimes endtimems stop endseconds endsec ends endms",
    "duration": "duration durationseconds durations durationms",
    "id": "id uttid utteranceid utt segmentid",
    "set": "split subset set",
    "language": "language lang locale",
    "gender": "gender",
}
NAMEABLE = ("path", "text", "speaker", "start", "end")
NO_COLUMN = "none"
_ABSENT = ("", "null", "NULL", "None", "nan", "NaN", "N/A", "n/a", "NA", "-")
_MOST_SECONDS = 10**7

Columns = dict[str, str]  # a field -> the header or key that holds it


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def recognise(names: Sequence[str], settings: Settings) -> Columns:
    """The fields that these headers give. One that an option names in vain is left out."""
    by_name = {_squeezed(name): name for name in reversed(names)}
    columns: Columns = {}
    for field in NAMEABLE:
        wanted = getattr(settings, f"{field}_column")
        if wanted and _squeezed(wanted) in by_name:
            columns[field] = by_name[_squeezed(wanted)]
        elif wanted and re.fullmatch("[1-9][0-9]{0,5}", wanted) and int(wanted) <= len(names):
            columns[field] = names[int(wanted) - 1]
    for field, usual in _NAMES.items():
        free = (by_name[name] for name in usual.split() if name in by_name and by_name[name] not in columns.values())
        if not getattr(settings, f"{field}_column", None) and (found := next(free, None)):
            columns[field] = found
    if _squeezed(columns.get("start", "")) == "onset" and "offset" in by_name and not settings.end_column:
        columns.setdefault("end", by_name["offset"])
    if "path" not in columns and "id" in columns and not settings.path_column:
        columns["path"] = columns["id"]  # files that are named after their ids
    return columns


def describe_columns(columns: Columns, names: Sequence[str], word: str = "") -> str:
    unused = ", ".join(word + name for name in names if name and name not in columns.values())
    return ", ".join(f"{field} from {word}{name}" for field, name in columns.items()) + (
        f"; unused: {unused}" if unused else ""
    )


def require_named(columns: Columns, names: Sequence[str], settings: Settings, where: str) -> None:
    for field in NAMEABLE:
        if (wanted := getattr(settings, f"{field}_column")) not in (None, NO_COLUMN) and field not in columns:
            raise UserError(f"{where} has no column {wanted!r} for --{field}-column.{did_you_mean(wanted, names)}")


def require_text_is_read(columns: Columns, record: Mapping[str, str], settings: Settings, where: str) -> None:
    """Words under an unknown name are probably the text, and would be lost without a word."""
    for name, cell in record.items() if "text" not in columns and not settings.text_column else ():
        if name not in columns.values() and re.search(r"[^\W\d] [^\W\d]|[^\0-\x7f]{2}", cell):
            raise UserError(
                f"{where}: no column has a usual name for text, but {name!r} holds words. "
                f"Give --text-column {name!r}, or --text-column {NO_COLUMN} for audio without text."
            )


def parse_seconds(text: str, header: str = "", decimal_comma: bool = False) -> float:
    """Seconds, or h:mm:ss.f. A header that ends in ms gives milliseconds."""
    value = re.sub(r"\s*(s|secs?|seconds?)$", "", text.strip().lower())
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", value) and not decimal_comma:
        raise ValueError(f"the time {text!r} could have a decimal comma or thousands; write it with a point")
    if "," in value and "." in value:
        value = value.replace("," if value.rfind(",") < value.rfind(".") else ".", "")
    try:
        parts = [float(part) for part in value.replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    seconds = sum(part * 60**place for place, part in enumerate(reversed(parts[-3:])))
    if len(parts) > 3 or not abs(seconds) < _MOST_SECONDS:
        raise ValueError(f"{text!r} is not a time in seconds or h:mm:ss")
    return round(seconds / 1000 if _squeezed(header).endswith("ms") else seconds, 8)


class RowMaker:
    """Rows from the records of one table."""

    def __init__(
        self,
        table: str,
        settings: Settings,
        locator: Locator,
        states_lengths: bool = False,
        decimal_comma: bool = False,
    ) -> None:
        self._table, self._settings, self._locator = table, settings, locator
        self._states_lengths, self._decimal_comma = states_lengths, decimal_comma
        self.set = set_of_file(table)

    def __call__(self, record: Mapping[str, str], columns: Columns, source: str) -> Row:
        require_text_is_read(columns, record, self._settings, source)
        cells = {field: record.get(name, "").strip() for field, name in columns.items()}
        given = {field: cell for field, cell in cells.items() if cell not in _ABSENT}
        set_name = as_set_name(given["set"].lower()) if "set" in given else self.set
        if not (written := cells.get("path")):
            return faulty(given.get("id", ""), source, "no audio file is named", set_name)
        try:
            if (
                "start" in cells
                and "start" not in given
                and given.keys() & {"end", "duration"}
                and columns["start"] in record
            ):
                raise ValueError(f"its {columns['start']} is not a time; write 0 for the beginning")
            times = {
                field: parse_seconds(given[field], columns[field], self._decimal_comma)
                for field in ("start", "end", "duration")
                if field in given and (field != "duration" or "start" in given or self._states_lengths)
            }
            path = self._locator.locate(written, self._table)
        except (ValueError, Ambiguous) as error:
            return faulty(given.get("id", written), source, str(error), set_name)

        segment = Segment(
            "" if columns.get("id") == columns["path"] else re.sub(r"\s+", "_", given.get("id", "")),
            start=times.get("start", 0.0),
            end=times.get("end"),
            text=cells.get("text"),
            speaker=given.get("speaker"),
            language=given.get("language"),
            gender=given.get("gender"),
        )
        if segment.end is None and "start" in times and "duration" in times:
            segment.end = round(segment.start + times["duration"], 8)
        if segment.text == "":
            segment.fault = f"{source} has no text"
        declared = times.get("duration") if segment.end is None else None
        return Row(segment, source, path, set_name or set_of_folders(path), declared_seconds=declared)
