"""Accounts of utterances and hours, and how amounts are worded."""

import math

import msgspec


class Amount(msgspec.Struct):
    utterances: int = 0
    seconds: float = 0.0

    def add(self, seconds: float) -> None:
        self.utterances += 1
        self.seconds += seconds

    def add_all(self, seconds: list[float]) -> None:
        self.utterances += len(seconds)
        self.seconds += sum(seconds)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.utterances + other.utterances, self.seconds + other.seconds)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.utterances - other.utterances, self.seconds - other.seconds)

    def __str__(self) -> str:
        return f"{self.utterances:,} ({hours(self.seconds)})" if self.seconds else f"{self.utterances:,}"


class Counts(msgspec.Struct):
    """taken = kept + rejected + dropped. Rejects are faults; what a rule drops is not."""

    taken: Amount = msgspec.field(default_factory=Amount)
    kept: Amount = msgspec.field(default_factory=Amount)
    rejected: Amount = msgspec.field(default_factory=Amount)
    dropped: Amount = msgspec.field(default_factory=Amount)
    copies: Amount = msgspec.field(default_factory=Amount)  # made from kept ones
    notes: dict[str, int] = {}  # repairs, and the reasons for drops

    def __add__(self, other: "Counts") -> "Counts":
        notes = {note: self.notes.get(note, 0) + other.notes.get(note, 0) for note in self.notes | other.notes}
        return Counts(
            self.taken + other.taken,
            self.kept + other.kept,
            self.rejected + other.rejected,
            self.dropped + other.dropped,
            self.copies + other.copies,
            notes,
        )

    def note(self, what: str, times: int = 1) -> None:
        self.notes[what] = self.notes.get(what, 0) + times

    def drop(self, seconds: float, why: str) -> None:
        self.dropped.add(seconds)
        self.note(f"dropped: {why}")

    @property
    def balanced(self) -> bool:
        given = self.kept + self.rejected + self.dropped
        # Resampling may round each utterance by a sample.
        slack = 1e-3 * (1 + given.utterances)
        return given.utterances == self.taken.utterances and math.isclose(
            given.seconds, self.taken.seconds, abs_tol=slack
        )

    @property
    def reject_rate(self) -> float:
        return self.rejected.utterances / max(1, self.taken.utterances)

    def __str__(self) -> str:
        text = f"utterances in {self.taken}, out {self.kept}"
        if self.copies.utterances:
            text += f" + copies {self.copies}"
        text += f", rejected {self.rejected}"
        if self.dropped.utterances:
            return f"{text}, dropped {self.dropped}"
        return f"{text}, cut away {hours(self.dropped.seconds)}" if self.dropped.seconds >= 0.5 else text


def hours(seconds: float) -> str:
    """An amount of audio, in the unit that fits it."""
    value, unit = (
        (seconds, "s") if seconds < 99.5 else (seconds / 60, "min") if seconds < 5970 else (seconds / 3600, "h")
    )
    return f"{value:,.{1 if value < 9.95 or (unit == 'h' and value < 99.95) else 0}f} {unit}"


def size_in_words(count: float) -> str:
    power = min(4, (len(str(int(count))) - 1) // 3)
    return f"{count / 1000**power:.{1 if power else 0}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def clock(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes} min {second} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
