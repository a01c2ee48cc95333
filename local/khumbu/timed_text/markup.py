"""The tags and codes inside a subtitle's text."""

import html
import re
from functools import lru_cache

VOICE = re.compile(r"<v(?:\.[^\s<>]*)? ([^<>]+)>")
MARKUP = re.compile(
    r"<rt>[^<]*|</?(?:v|lang)(?:[. ][^<>]*)?>|<[\d:.]+>|\{(?:\\|\w:)[^{}]*\}|"
    r"< ?/? ?(?:[biusc]|font|span|ruby|rt|em|strong)(?:\.[^\s<>]*| [^<>=]*=[^<>]*)? ?>",
    re.I,
)


@lru_cache(1 << 13)
def shown_lines(text: str) -> tuple[str, ...]:
    plain = re.sub(r"&#?\w{1,9};", lambda found: html.unescape(found[0]), MARKUP.sub("", text))
    return tuple(" ".join(line.split()) for line in re.sub("[\u200e\u200f]", "", plain).split("\n") if line.strip())


def ends_a_sentence(text: str) -> bool:
    return bool(re.search(r"[.!?…。\uff01\uff1f\])]\W{0,3}$", text[-4:]))
