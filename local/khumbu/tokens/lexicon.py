"""The words of a BPE folder, their spellings in pieces, and the graphs from pieces to words in k2's saved form."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from khumbu.arrays import Array
from khumbu.text.symbols import write_symbols

Lexicon = list[tuple[str, tuple[str, ...]]]
UNKNOWN_WORD = "<UNK>"
FIRST_WORDS = ("<eps>", "!SIL", "<SPOKEN_NOISE>", UNKNOWN_WORD)
LAST_WORDS = ("#0", "<s>", "</s>")  # icefall takes every id from that of #0 on to be no word
REMOVED = "<removed-"  # starts the name of an id whose word has been withdrawn
_FINAL = -1  # the label into k2's final state


def write_lang(file: Callable[[str], Path], model: Any, words: list[str]) -> None:
    """`file` says where each goes, `model` is a sentencepiece processor, and `words` are in the order of their ids."""
    pieces = list(map(model.id_to_piece, range(len(model))))
    spelt = [word for word in words if not word.startswith(REMOVED)]
    spellings = zip(spelt, model.encode(spelt), strict=True)
    lexicon = [(word, tuple(pieces[number] for number in numbers)) for word, numbers in spellings if numbers]
    boundary = ("\u2581",) if "\u2581" in pieces else ()
    lexicon.append((UNKNOWN_WORD, (*boundary, pieces[model.unk_id()])))
    marked, marks = disambiguated(lexicon)
    tokens, all_words = [*pieces, *(f"#{n}" for n in range(marks + 1))], [*FIRST_WORDS, *words, *LAST_WORDS]
    write_symbols(file("tokens.txt"), tokens)
    write_symbols(file("words.txt"), all_words)
    for suffix, entries in (("", lexicon), ("_disambig", marked)):
        lines = "".join(f"{word} {' '.join(spelling)}\n" for word, spelling in entries)
        file(f"lexicon{suffix}.txt").write_text(lines, encoding="utf-8")
        arcs = _arcs(entries, tokens, all_words, passes_backoff=bool(suffix))
        _save(file(f"L{suffix}.pt"), arcs)
        if not suffix:  # icefall would make this one itself, and then keep it when L changes
            inverse = arcs[:, [0, 1, 3, 2]]
            _save(file("Linv.pt"), inverse[np.lexsort((inverse[:, 2].view(np.uint32), inverse[:, 0]))])


def disambiguated(lexicon: Lexicon) -> tuple[Lexicon, int]:
    """A spelling that another repeats or goes on from ends in #1, #2 and so on. Also gives the highest number."""
    times = Counter(spelling for _, spelling in lexicon)
    beginnings = {spelling[:end] for spelling in times for end in range(1, len(spelling))}
    used: Counter[tuple[str, ...]] = Counter()
    marked = []
    for word, spelling in lexicon:
        if times[spelling] > 1 or spelling in beginnings:
            used[spelling] += 1
            spelling = (*spelling, f"#{used[spelling]}")
        marked.append((word, spelling))
    return marked, max(used.values(), default=0)


def _arcs(lexicon: Lexicon, tokens: Sequence[str], words: Sequence[str], passes_backoff: bool) -> Array:
    """Rows of source, target, token and word, by source. Each word is a loop through state 0."""
    token_id, word_id = _ids(tokens), _ids(words)
    first_arcs: list[tuple[int, ...]] = []
    later_arcs: list[tuple[int, ...]] = []
    for word, (head, *rest) in lexicon:
        state = len(later_arcs) + 1  # each state but 0 has one arc
        first_arcs.append((0, state if rest else 0, token_id[head], word_id[word]))
        for left, token in zip(range(len(rest) - 1, -1, -1), rest, strict=True):
            later_arcs.append((state, state + 1 if left else 0, token_id[token], 0))
            state += 1
    if passes_backoff:
        first_arcs.append((0, 0, token_id["#0"], word_id["#0"]))
    return np.array([*first_arcs, (0, len(later_arcs) + 1, _FINAL, _FINAL), *later_arcs], np.int32)


def _ids(symbols: Iterable[str]) -> dict[str, int]:
    return {symbol: number for number, symbol in enumerate(symbols)}


def _save(path: Path, arcs: Array) -> None:
    import torch

    scored = torch.tensor(arcs * np.array([1, 1, 1, 0], np.int32)).contiguous()  # the bits of a score of 0.0
    data = io.BytesIO()
    torch.save({"arcs": scored, "aux_labels": torch.tensor(arcs[:, 3].copy())}, data)
    path.write_bytes(data.getvalue())
