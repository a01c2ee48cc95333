"""What an export holds. Light enough for planning."""

import msgspec


class Contents(msgspec.Struct):
    """What any utterance of an export may have, so that all its shards are alike."""

    columns: dict[str, str] = {}  # each one's kind
    arrays: dict[str, tuple[str, int]] = {}  # each one's type, and its number of dimensions
    rates: list[int] = []  # just one; or none, where the audio is left out

    def add_column(self, name: str, kind: str) -> None:
        kinds = {self.columns.get(name, kind), kind}
        self.columns[name] = kind if len(kinds) == 1 else "float" if kinds == {"int", "float"} else "str"

    def add(self, other: "Contents") -> None:
        for pair in other.columns.items():
            self.add_column(*pair)
        self.arrays, self.rates = self.arrays | other.arrays, sorted({*self.rates, *other.rates})
