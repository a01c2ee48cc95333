"""A data card, whose head tells Hugging Face's datasets which files are which split."""

import re

import yaml

from khumbu.counts import Amount, hours
from khumbu.formats.contents import Contents


def data_card(title: str, sets: dict[str, Amount], contents: Contents, notes: dict[str, str]) -> str:
    splits = {name: re.sub(r"\W", "_", name) for name in sets}
    files = [{"split": split, "path": f"{name}/*.parquet"} for name, split in splits.items()]
    head = yaml.safe_dump(
        {"pretty_name": title, "configs": [{"config_name": "default", "data_files": files}]}, sort_keys=False
    )
    kinds = {"audio": f"mono FLAC at {', '.join(map(str, contents.rates))} Hz"} | contents.columns
    kinds |= {name: f"{kind}, in {depth} dimensions" for name, (kind, depth) in contents.arrays.items()}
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
    return "\n".join([*lines, ""])


def _code(text: str) -> str:
    return "`" + re.sub(r"[`|\s]", " ", text) + "`"
