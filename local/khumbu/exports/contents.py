"""The columns and arrays that an export has, and the data card that describes them."""

import re
from typing import Any

import msgspec
import yaml

from khumbu.counts import Amount, hours


class Contents(msgspec.Struct):
    """What any utterance of an export may have, so that all its shards are alike."""

    columns: dict[str, str] = {}  # each one's kind
    arrays: dict[str, tuple[str, int]] = {}  # each one's type, and its number of dimensions
    rates: list[int] = []  # just one; or none, where the audio is left out

    def add_column(self, name: str, kind: str) -> None:
        kinds = {self.columns.get(name, kind), kind}
        self.columns[name] = kind if len(kinds) == 1 else "float" if kinds == {"int", "float"} else "str"

    def add(self, other: "Contents") -> None:
        for pair in other.columns.items():
            self.add_column(*pair)
        self.arrays, self.rates = self.arrays | other.arrays, sorted({*self.rates, *other.rates})


FBANK, PHONEMES, WORDS = "fbank", "phonemes", "words"


_DTYPES = {"str": "string", "bool": "bool", "int": "int64", "float": "float64"}


def data_card(
    title: str,
    sets: dict[str, Amount],
    contents: Contents,
    notes: dict[str, str],
    form: str,
    shapes: dict[str, tuple[int, float | None]],
    speakers: dict[str, tuple[int, list[tuple[str, float]]]],
) -> str:
    """`form` is parquet or webdataset. An array has its width and frame shift, and a set its most heard speakers."""
    splits = {name: re.sub(r"\W", "_", name) for name in sets}
    ending = "tar" if form == "webdataset" else form
    files = [{"split": split, "path": f"{name}/*.{ending}"} for name, split in splits.items()]
    described: dict[str, Any] = {"pretty_name": title, "configs": [{"config_name": "default", "data_files": files}]}
    described |= {"dataset_info": {"features": _features_of_a_tar(contents)}} if form == "webdataset" else {}
    head = yaml.safe_dump(described, sort_keys=False)
    kinds = ({"audio": f"mono FLAC at {contents.rates[0]} Hz"} if contents.rates else {}) | contents.columns
    kinds |= {name: _in_words(name, *each, *shapes[name]) for name, each in contents.arrays.items()}
    lines = [
        f"---\n{head}---\n",
        f"# {title}\n",
        "Made with khumbu. The audio and the text keep their sources' licences.\n",
    ]
    lines += ["| Split | Utterances | Audio |\n|-|-|-|"]
    lines += [f"| {splits[name]} | {each.utterances:,} | {hours(each.seconds)} |" for name, each in sets.items()]
    lines += ["\n| Column | Holds | |\n|-|-|-|"]
    lines += [f"| {_code(name)} | {kind} | {notes.get(name, '')} |" for name, kind in kinds.items()]
    if selection := notes.get(""):
        lines.append(f"\nThe training cuts were selected with {_code(selection)}.")
    if any(count for count, _ in speakers.values()):
        lines.append("\n| Split | Speaker | Audio |\n|-|-|-|")
    for name, (count, listed) in speakers.items():
        lines += [f"| {splits[name]} | {_code(speaker)} | {hours(seconds)} |" for speaker, seconds in listed]
        lines += [f"| {splits[name]} | {count - len(listed):,} others | |"] if count > len(listed) else []
    return "\n".join([*lines, ""])


def _in_words(name: str, kind: str, depth: int, width: int, frame_shift: float | None) -> str:
    rate = f", at {1 / frame_shift:.4g} frames a second" if frame_shift else ""
    if depth == 2 and frame_shift:
        return f"{kind}, {width} {'codebooks' if name.startswith(('codes', 'codebook_')) else 'values a frame'}{rate}"
    return f"{kind}, in {depth} dimensions{rate}" if depth > 1 else f"{kind}, a list{rate}"


def _features_of_a_tar(contents: Contents) -> list[dict[str, Any]]:
    """Without them, datasets takes the fields of a few samples of one split for those of all."""
    word = [
        {"name": "word", "dtype": "string"},
        *({"name": n, "dtype": "float64"} for n in ("start", "end", "confidence")),
    ]
    types: dict[str, dict[str, Any]] = {"strings": {"list": "string"}, "words": {"list": word}}
    types |= {kind: {"dtype": name} for kind, name in _DTYPES.items()}
    features: list[dict[str, Any]] = [{"name": name, "dtype": "string"} for name in ("__key__", "__url__")]
    features += [{"name": "flac", "dtype": "audio"}] if contents.rates else []
    features += [{"name": "txt", "dtype": "string"}] if "text" in contents.columns else []
    features.append({"name": "json", "struct": [{"name": n} | types[kind] for n, kind in contents.columns.items()]})
    for name, (kind, depth) in contents.arrays.items():
        nested: Any = kind
        for _ in range(depth):
            nested = {"list": nested}
        features.append({"name": f"{name}.npy"} | nested)
    return features


def _code(text: str) -> str:
    return "`" + re.sub(r"[`|\s]", " ", text) + "`"
