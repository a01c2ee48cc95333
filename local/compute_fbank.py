#!/usr/bin/env python3
"""Stage 4: compute fbank features, and write cuts that point at them into data/fbank/."""

import khumbu
from khumbu import Converted, Device, option, per_cut
from khumbu.features.stage import FbankStage
from khumbu.settings import values as v

RATE, HOP, WIDTH = 16000, 160, 400  # frames of 25 ms, every 10 ms


# The planner adds what surrounds the features: their storage, icefall's own features, and MUSAN's manifest.
@per_cut(number=4, rate=RATE, frame_shift=HOP / RATE, writes="features", planner=FbankStage)
class Fbank(Converted):
    """log-mel filterbank features"""

    def __init__(
        self, num_mel_bins: int = option(80, "mel bins of the fbank features", v.integer(4, 256)), *, device: Device
    ) -> None:
        from khumbu.features.fbank import MelEnergies, floored_log, mel_filters, povey_window

        # These are Kaldi's settings, as lhotse has them.
        filters = mel_filters(num_mel_bins, low_hz=20, high_hz=RATE / 2 - 400, width=WIDTH, sampling_rate=RATE)
        energies = MelEnergies(RATE, HOP, preemphasis=0.97, window=povey_window(WIDTH), filters=filters, device=device)
        super().__init__(energies, floored_log)


if __name__ == "__main__":
    khumbu.run_stage(Fbank)
