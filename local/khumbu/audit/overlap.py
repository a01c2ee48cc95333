"""Audio and speakers that training shares with the held-out sets. Only the held-out side is kept in memory."""

from collections import defaultdict

from khumbu.audit.signal import FINGERPRINT_BITS
from khumbu.manifests import Cut

_MOST_BITS_APART = FINGERPRINT_BITS // 8  # unrelated speech differs in about half
_BUCKET_SECONDS = 0.05

Name = tuple[str, str]  # a set and an id


class Overlap:
    """All held-out utterances are noted first, and then all those for training."""

    def __init__(self) -> None:
        self._by_length: dict[int, list[tuple[int, Name]]] = defaultdict(list)
        self._held_out_speakers, self._shared_speakers = set[str](), set[str]()
        self.twins: dict[Name, Name] = {}

    def note_held_out(self, name: Name, cut: Cut, fingerprint: str) -> None:
        if (speaker := cut.supervisions[0].speaker) and speaker != "N/A":
            self._held_out_speakers.add(speaker)
        if fingerprint:
            self._by_length[int(cut.duration / _BUCKET_SECONDS)].append((int(fingerprint, 16), name))

    def note_training(self, name: Name, cut: Cut, fingerprint: str) -> None:
        if (speaker := cut.supervisions[0].speaker or "") in self._held_out_speakers:
            self._shared_speakers.add(speaker)
        own, bucket = int(fingerprint or "0", 16), int(cut.duration / _BUCKET_SECONDS)
        for near in (bucket - 1, bucket, bucket + 1) if fingerprint else ():
            for other, twin in self._by_length.get(near, ()):
                if (own ^ other).bit_count() <= _MOST_BITS_APART:
                    self.twins[name], self.twins[twin] = twin, name

    def flags(self, name: Name, speaker: str | None) -> list[str]:
        found = {"audio": name in self.twins, "speaker": speaker in self._shared_speakers}
        return [f"{what} in both training and held-out sets" for what, is_shared in found.items() if is_shared]
