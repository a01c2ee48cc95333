"""docs/options.md, written from the options' definitions."""

from khumbu.settings import values
from khumbu.settings.help import described
from khumbu.settings.schema import OPTIONS

_HEAD = """\
# Options

Written by `PYTHONPATH=local python3 -m khumbu.settings.reference > docs/options.md`; `./run.sh --help` has the same.
A recipe's `conf.yaml` may set other defaults. [Settings](running.md#settings) says how options are given.
"""


def reference() -> str:
    groups: dict[str, str] = {}
    for option in OPTIONS.values():
        default, about = values.show(option.default), described(option).replace(" | ", ", ").replace("<", "\\<")
        groups.setdefault(option.group, f"\n## {option.group}\n\n| Option | Default | |\n|-|-|-|\n")
        groups[option.group] += f"| `{option.flag}` | {default and f'`{default}`'} | {about} |\n"
    return _HEAD + "".join(groups.values())


if __name__ == "__main__":
    print(reference(), end="")
