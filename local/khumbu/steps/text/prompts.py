"""Tokenising new text exactly as a work directory's training text was."""

import warnings
from pathlib import Path

from khumbu.engine.stamps import Stamps
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError
from khumbu.steps.text.symbols import PHONEME_TABLE
from khumbu.text.languages import spoken_language
from khumbu.text.normalize import normalizer
from khumbu.text.tokenizer import tokenizer_for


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
