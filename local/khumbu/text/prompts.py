"""Tokenising new text exactly as a work directory's training text was."""

import warnings
from pathlib import Path

from khumbu.engine.stamps import Stamps
from khumbu.errors import UserError
from khumbu.paths import StateDir
from khumbu.text.normalize import normalizer
from khumbu.text.phonemes import make_tokenizer
from khumbu.text.symbols import PHONEME_TABLE


def tokenize_prompt(text: str, work_dir: str | Path) -> list[str]:
    """With the rules and the tokenizer that made the symbol table. Warns of tokens that the table lacks."""
    table = Stamps(StateDir(Path(work_dir).expanduser())).find("tokens", PHONEME_TABLE)
    if table is None:
        raise UserError(f"{work_dir} has no phonemes. Run stage 6 (tokens) there first.")
    tokens = make_tokenizer(**table.settings)(normalizer(table.facts["text_rules"])(text))
    if unknown := sorted(set(tokens) - set(table.facts["symbols"])):
        warnings.warn(f"the symbol table of {work_dir} lacks {' '.join(unknown)}", stacklevel=2)
    return tokens
