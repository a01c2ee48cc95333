"""Tables in which a symbol keeps its id for as long as the table lives."""

import warnings
from collections.abc import Iterable
from pathlib import Path

from khumbu.engine.job import Job
from khumbu.engine.stamps import Stamps
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError
from khumbu.text.languages import spoken_language
from khumbu.text.normalize import normalizer
from khumbu.text.symbols import write_symbols
from khumbu.text.tokenizer import tokenizer_for

PHONEME_TABLE = "phoneme_symbols"  # its task's name


def grow_table(job: Job, path: Path, reserved: Iterable[str], needed: Iterable[str]) -> None:
    """Append the new symbols, sorted, to the task's earlier table. With other settings it starts afresh."""
    earlier = job.earlier_result()
    symbols: list[str] = list(earlier.facts["symbols"] if earlier else reserved)
    symbols += sorted(set(needed) - set(symbols))
    write_symbols(job.output(path), symbols)
    job.facts["symbols"] = symbols
    former = job.stamps.find(job.task.stage, job.task.name)
    job.facts["renumbered"] = bool(former and symbols[: len(former.facts["symbols"])] != former.facts["symbols"])


def write_phoneme_table(job: Job) -> None:
    grow_table(job, job.path("table"), ["<eps>"], job.param("symbols", list[str]))
    job.facts |= {name: job.param(name, list[str]) for name in ("text_rules", "languages")}  # for tokenising prompts


def tokenize_prompt(text: str, work_dir: str | Path, language: str | None = None) -> list[str]:
    """With the rules and the tokenizer that made the symbol table. Warns of tokens that the table lacks.

    `language` is needed only where the corpus has several.
    """
    table = Stamps(WorkDir(Path(work_dir).expanduser())).find("tokens", PHONEME_TABLE)
    if table is None:
        raise UserError(f"{work_dir} has no phonemes. Run stage 6 (tokens) there first.")
    tokenize = tokenizer_for(table.settings)
    first, *others = table.facts.get("languages", [str(tokenize.language)])
    if others and not language:
        raise UserError(f"{work_dir} has {', '.join([first, *others])}; say which is the prompt's, with language=.")
    language = language or first
    normalize = normalizer(table.facts["text_rules"], spoken_language(language, tokenize.language))
    tokens = tokenize(normalize(text), language)
    if unknown := sorted(set(tokens) - set(table.facts["symbols"])):
        warnings.warn(f"the symbol table of {work_dir} lacks {' '.join(unknown)}", stacklevel=2)
    return tokens
