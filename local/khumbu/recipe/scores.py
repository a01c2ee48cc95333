"""The scores of --scores, each as a step of a recipe's own would be. One stage runs them on the same decoded audio."""

from khumbu import per_cut
from khumbu.arrays import Floats
from khumbu.manifests import Cut
from khumbu.scores import signal
from khumbu.scores.names import letters_a_second


@per_cut(rate=16000)
class Dnsmos:
    """Overall quality, from 1 to 5, as DNSMOS P.835 predicts it."""

    def __init__(self) -> None:
        from khumbu.scores import dnsmos

        self._model = dnsmos.Dnsmos()

    def __call__(self, cut: Cut, samples: Floats) -> float:
        return round(self._model(samples), 3)


@per_cut(rate=16000)
def speech_share(cut: Cut, samples: Floats) -> float:
    """Of its time, by the Silero voice detector."""
    from khumbu.longform.speech import SAMPLES_A_TICK, speech_in

    return round(sum(end - start for start, end in speech_in(samples)) * SAMPLES_A_TICK / len(samples), 3)


@per_cut
def snr(cut: Cut, samples: Floats) -> float:
    """In dB."""
    return round(signal.signal_to_noise(samples, cut.sampling_rate), 2)


@per_cut
def loudness(cut: Cut, samples: Floats) -> float:
    """In LUFS."""
    return round(signal.integrated_loudness(samples, cut.sampling_rate), 2)


@per_cut
def clipping(cut: Cut, samples: Floats) -> float:
    """The share of samples at the peak."""
    return round(signal.clipped_share(samples, cut.sampling_rate), 5)


@per_cut
def bandwidth(cut: Cut, samples: Floats) -> int:
    """The highest frequency that it really has, in Hz."""
    return round(signal.highest_frequency(samples, cut.sampling_rate))


@per_cut
def speaking_rate(cut: Cut) -> float | None:
    """Letters a second."""
    own = cut.supervisions[0]
    text = (own.custom or {}).get("normalized_text") or own.text
    return round(letters_a_second(str(text), own.duration), 2) if text else None


@per_cut(rate=16000)
class OtherVoice:
    """The seconds in which a second voice is heard, alone or over the first."""

    def __init__(self, *, turns_model: str) -> None:
        from khumbu.speakers.models import TURNS_MODEL, file_of
        from khumbu.speakers.segmentation import Segmentation

        self._model = Segmentation(file_of(turns_model, TURNS_MODEL))

    def __call__(self, cut: Cut, samples: Floats) -> float:
        return round(self._model.seconds_of_others(samples), 2)
