"""Whisper sometimes repeats a phrase until it runs out of room."""

import re

_SHORTEST_LOOP = 16  # tokens


def runs_in_a_loop(tokens: list[int]) -> bool:
    """The same, four times in a row. How well a text compresses would also condemn lists, and depends on its script."""
    repeats = re.finditer(r"(.+?)\1{3,}", "".join(map(chr, tokens)), re.S)
    return any(len(found[0]) >= _SHORTEST_LOOP for found in repeats)
