"""Roman numerals, before which espeak would say the word for Roman."""

import regex

NUMERAL = r"(?P<roman>(?=[IVXL])(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3}))"
# After these a numeral only counts, in the languages whose grammar is known.
LABELS = frozenset(
    """act appendix article book bowl canto chapter class episode level part phase psalm scene section stage title type
    volume vol vatican acte chapitre livre partie scène tome acto capítulo libro parte tomo volumen ato livro akt band
    kapitel teil глава том часть""".split()
)
# These are also words, names or sizes.
ALSO_WORDS = frozenset("i v x l vi xi li liv lix xl xxx lxi".split())


def roman(match: regex.Match[str]) -> int:
    values = [{"I": 1, "V": 5, "X": 10, "L": 50}[letter] for letter in match["roman"].upper()]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))
