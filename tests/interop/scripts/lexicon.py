"""Our lexicon graphs in k2, beside icefall's own: lexicon.py OURS THEIRS SYMBOLS SENTENCE"""

import sys

import k2
import sentencepiece
import torch
from icefall.lexicon import Lexicon

ours, theirs, symbols, sentence = sys.argv[1:]
assert k2.SymbolTable.from_file(symbols)["<eps>"] == 0


def graph(folder, name):
    return k2.Fsa.from_dict(torch.load(f"{folder}/{name}.pt"))


def arcs(fsa):
    return sorted(zip(map(tuple, fsa.arcs.values().tolist()), fsa.aux_labels.tolist()))  # noqa: B905


for name in ("L", "L_disambig"):
    assert arcs(graph(ours, name)) == arcs(graph(theirs, name)), name
lexicon = Lexicon(ours)
assert "ArcSorted" in lexicon.L_inv.properties_str and arcs(lexicon.L_inv) == arcs(Lexicon(theirs).L_inv)

pieces = k2.linear_fsa(sentencepiece.SentencePieceProcessor(f"{ours}/bpe.model").encode(sentence))
paths = k2.top_sort(k2.connect(k2.intersect(k2.arc_sort(graph(ours, "L")), pieces)))
words = k2.SymbolTable.from_file(f"{ours}/words.txt")
print("words:", *(words[label] for label in paths.aux_labels.tolist() if label > 0))
