"""A prompt through the names that VALL-E's infer.py has imported. Its own main needs EnCodec's weights."""

import sys

import infer

tokens = infer.tokenize_text(infer.TextTokenizer(backend="espeak"), text="The button.")
print("tokens:", int(infer.get_text_token_collater(sys.argv[1])([tokens])[1]))
