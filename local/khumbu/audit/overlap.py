"""Audio and speakers that training shares with the held-out sets. Only the held-out side is kept in memory."""

from collections import defaultdict

from khumbu.audit.signal import FINGERPRINT_BITS
from khumbu.manifests import Cut

_MOST_BITS_APART = FINGERPRINT_BITS // 8  # unrelated speech differs in about half
_MOST_SECONDS_APART = 0.1
_BAND_DIGITS = 4

Name = tuple[str, str]  # a set and an id


def _bands(fingerprint: str) -> list[tuple[int, str]]:
    """A copy nearly always keeps one of these whole, so only clips that share one are compared."""
    return [(at, fingerprint[at : at + _BAND_DIGITS]) for at in range(0, len(fingerprint), _BAND_DIGITS)]


class Overlap:
    """All held-out utterances are noted first, and then all those for training."""

    def __init__(self) -> None:
        self._by_band: dict[tuple[int, str], list[tuple[int, float, Name]]] = defaultdict(list)
        self._held_out_speakers, self._shared_speakers = set[str](), set[str]()
        self.twins: dict[Name, Name] = {}

    def note_held_out(self, name: Name, cut: Cut, fingerprint: str) -> None:
        if (speaker := cut.supervisions[0].speaker) and speaker != "N/A":
            self._held_out_speakers.add(speaker)
        for band in _bands(fingerprint):
            self._by_band[band].append((int(fingerprint, 16), cut.duration, name))

    def note_training(self, name: Name, cut: Cut, fingerprint: str) -> None:
        if (speaker := cut.supervisions[0].speaker or "") in self._held_out_speakers:
            self._shared_speakers.add(speaker)
        own = int(fingerprint or "0", 16)
        for band in _bands(fingerprint):
            for other, seconds, twin in self._by_band.get(band, ()):
                if abs(seconds - cut.duration) <= _MOST_SECONDS_APART and (own ^ other).bit_count() <= _MOST_BITS_APART:
                    self.twins[name], self.twins[twin] = twin, name

    def flags(self, name: Name, speaker: str | None) -> list[str]:
        found = {"audio": name in self.twins, "speaker": speaker in self._shared_speakers}
        return [f"{what} in both training and held-out sets" for what, is_shared in found.items() if is_shared]
