"""Options from the command line: `--a-b v`, `--a_b v`, `--a-b=v` and bare booleans."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from khumbu.errors import UserError, did_you_mean
from khumbu.settings import values
from khumbu.settings.option import Option

# Options of icefall, lhotse and Kaldi, and what khumbu has in their place.
_ELSEWHERE = {
    "subset": "--train-sets",
    "dataset_parts": "--train-sets, --dev-sets and --test-sets",
    "full_libri": '--train-sets "train-clean-100 train-clean-360 train-other-500", or --train-sets train-clean-100',
    "mini_libri": "--recipe mini_librispeech",
    "audio_extractor": "--codec",
    "teacher_model_id": "--teacher",
    "use_extracted_codebook": "--codebook-indexes",
    **dict.fromkeys(("num_jobs", "num_workers", "jobs"), "--nj"),
    **dict.fromkeys(("dl_dir", "src_dir"), "--corpus-dir"),
    **dict.fromkeys(("exp_dir", "output_dir"), "--work-dir"),
}


def _pairs(arguments: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each flag with its value if it has one, and each word that belongs to none."""
    words = list(arguments)
    while words:
        word = words.pop(0)
        if not word.startswith("--"):
            yield word, None
        elif "=" in word:
            yield word.split("=")[0], word.split("=", 1)[1]
        else:
            yield word, words.pop(0) if words and not words[0].startswith("--") else None


def _name(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def parse_command_line(
    arguments: Sequence[str], known: Mapping[str, Option], others: list[str] | None = None, only_known: bool = False
) -> dict[str, Any]:
    """Words that belong to no option go into `others`, for a script that takes any."""
    given: dict[str, Any] = {}
    for flag, text in _pairs(arguments):
        if others is not None and not flag.startswith("--"):
            others.append(flag)
            continue
        if not (flag.startswith("--") and (option := known.get(_name(flag)))):
            if only_known:
                continue
            raise _unknown(flag, known, previous=next(reversed(given), None))
        if text is None and option.parse is not values.boolean:
            raise UserError(f"{option.flag} needs a value: {option.about}.")
        value = option.read("true" if text is None else text, option.flag)
        if (earlier := given.pop(option.name, value)) != value and earlier and value and _may_be_meant_to_add(option):
            way_on = 'Quote them as one: "a b".' if isinstance(option.parse, values.ListOf) else "It takes one."
            raise UserError(
                f"{option.flag} is given twice, as {values.show(earlier)} and {values.show(value)}. {way_on}"
            )
        given[option.name] = value
    return given


def _may_be_meant_to_add(option: Option) -> bool:
    """Any other overrides its earlier value, as in Kaldi, so that a wrapper's options can be."""
    is_path = option.parse is values.path or option.name == "quantizer"
    is_data = is_path and option.name not in ("work_dir", "output", "model")
    return is_data or option.name in ("train_sets", "dev_sets", "test_sets", "only_sets", "skip_stages")


def _unknown(flag: str, known: Mapping[str, Option], previous: str | None) -> UserError:
    if flag.startswith("-") and (ours := _ELSEWHERE.get(_name(flag))):
        return UserError(f"unknown option {flag}. In its place, khumbu has {ours}.")
    if flag.startswith("-"):
        hint = did_you_mean("--" + _name(flag).replace("_", "-"), [option.flag for option in known.values()])
        return UserError(f"unknown option {flag}.{hint or ' --help all lists the options.'}")
    hint = f' To give several words, quote them: {known[previous].flag} "a b".' if previous else ""
    return UserError(f"unexpected argument {flag!r}: options start with --.{hint}")
