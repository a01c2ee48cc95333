"""Options from the command line: `--a-b v`, `--a_b v`, `--a-b=v` and bare booleans."""

from collections.abc import Sequence
from typing import Any

from khumbu.errors import UserError, did_you_mean
from khumbu.settings import values
from khumbu.settings.schema import OPTIONS, Option


def parse_value(option: Option, text: str, where: str) -> Any:
    """An empty value unsets an option that may be unset, unless it is a list."""
    text = text.strip()
    if not text and option.default is None and option.parse is not str and not isinstance(option.parse, values.ListOf):
        return None
    try:
        return option.parse(text)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


def parse_command_line(arguments: Sequence[str], others: list[str] | None = None) -> dict[str, Any]:
    """Words that belong to no option go into `others`, for a script that takes any."""
    given: dict[str, Any] = {}
    words = list(arguments)
    while words:
        if others is not None and not words[0].startswith("--"):
            others.append(words.pop(0))
            continue
        flag, has_value, text = words.pop(0).partition("=")
        option = _option_named(flag, previous=next(reversed(given), None))
        if not has_value:
            value_follows = bool(words) and not words[0].startswith("--")
            if not value_follows and option.parse is not values.boolean:
                raise UserError(f"{option.flag} needs a value: {option.about}.")
            text = words.pop(0) if value_follows else "true"
        value = parse_value(option, text, option.flag)
        if (earlier := given.pop(option.name, value)) != value and earlier and value and _may_be_meant_to_add(option):
            way_on = 'Quote them as one: "a b".' if isinstance(option.parse, values.ListOf) else "It takes one."
            raise UserError(
                f"{option.flag} is given twice, as {values.show(earlier)} and {values.show(value)}. {way_on}"
            )
        given[option.name] = value
    return given


def _may_be_meant_to_add(option: Option) -> bool:
    """Any other overrides its earlier value, as in Kaldi, so that a wrapper's options can be."""
    is_data = option.parse is values.path and option.name not in ("work_dir", "output", "model")
    return is_data or option.name in ("train_sets", "dev_sets", "test_sets", "only_sets", "skip_stages")


def _option_named(flag: str, previous: str | None) -> Option:
    name = flag.lstrip("-").replace("-", "_")
    if flag.startswith("--") and name in OPTIONS:
        return OPTIONS[name]
    if flag.startswith("-"):
        flags = [option.flag for option in OPTIONS.values()]
        hint = did_you_mean("--" + name.replace("_", "-"), flags) or " --help lists the options."
        raise UserError(f"unknown option {flag}.{hint}")
    hint = f' To give several words, quote them: {OPTIONS[previous].flag} "a b".' if previous else ""
    raise UserError(f"unexpected argument {flag!r}: options start with --.{hint}")
