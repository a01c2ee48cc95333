"""The usual names of columns."""

import re
from collections.abc import Sequence

from khumbu.corpora.options import ReadingOptions
from khumbu.errors import UserError, did_you_mean

_UNITS = ("", "time", "s", "sec", "secs", "seconds", "ms", "msec", "times", "timesec", "timeseconds", "timems")


def _with_units(words: str) -> str:
    return " ".join(word + unit for word in words.split() for unit in _UNITS)


# For each field, its names in order of preference, in lower case and without separators.
_NAMES = {
    "path": "audiofilepath audiopath audiofile audiofilename wavpath wavfile wavfilename filepath filename path audio "
    "wav file clip recording",
    "text": "text sentence transcript transcription rawtext normalizedtext words word wrd caption",
    "text_path": "textpath textfile textfilepath transcriptpath transcriptfile subtitlepath subtitles",
    "speaker": "speaker speakerid spk spkid clientid speakername",
    "start": _with_units("start begin onset offset segmentstart segstart") + " timestart tstart tmin xmin",
    "end": _with_units("end stop finish segmentend segend") + " timeend tend tmax xmax",
    "duration": _with_units("duration dur"),
    "id": "id uttid utteranceid utt segmentid",
    "set": "split subset set",
    "channel": "channel channelid channelindex channelnumber channelselector audiochannel chan ch",
    "language": "language lang locale",
    "gender": "gender",
}
NAMEABLE = ("path", "text", "speaker", "start", "end", "set", "channel")
NO_COLUMN = "none"
ABSENT = frozenset(("", "null", "NULL", "None", "nan", "NaN", "N/A", "n/a", "NA", "-"))

Columns = dict[str, str]  # a field -> the header or key that holds it


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def recognise(names: Sequence[str], options: ReadingOptions) -> Columns:
    """The fields that these headers give. One that an option names in vain is left out."""
    by_name = {_squeezed(name): name for name in reversed(names)}
    columns: Columns = {}
    for field in NAMEABLE:
        wanted = getattr(options, f"{field}_column")
        if wanted and _squeezed(wanted) in by_name:
            columns[field] = by_name[_squeezed(wanted)]
        elif wanted and re.fullmatch("[1-9][0-9]{0,5}", wanted) and int(wanted) <= len(names):
            columns[field] = names[int(wanted) - 1]
    for field, usual in _NAMES.items():
        free = (by_name[name] for name in usual.split() if name in by_name and by_name[name] not in columns.values())
        if not getattr(options, f"{field}_column", None) and (found := next(free, None)):
            columns[field] = found
    unit = _squeezed(columns.get("start", "")).partition("onset")
    if unit[1] and f"offset{unit[2]}" in by_name and not options.end_column:
        columns.setdefault("end", by_name[f"offset{unit[2]}"])
    if "path" not in columns and "id" in columns and not options.path_column:
        columns["path"] = columns["id"]  # files that are named after their ids
    return columns


def is_an_error(cell: str) -> bool:
    """As a spreadsheet shows one, in any of its languages."""
    return cell.startswith(("#", "Err:")) and bool(re.fullmatch(r"#[¿¡]?[^\sa-z]+[?!]|#N/?[AVD]|#Н/Д|Err:\d{3}", cell))  # noqa: RUF001


def require_named(columns: Columns, names: Sequence[str], options: ReadingOptions, where: str) -> None:
    for field in NAMEABLE:
        if (wanted := getattr(options, f"{field}_column")) not in (None, NO_COLUMN) and field not in columns:
            raise UserError(f"{where} has no column {wanted!r} for --{field}-column.{did_you_mean(wanted, names)}")
