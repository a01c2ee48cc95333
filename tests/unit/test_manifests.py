import json
import random

import lhotse
import pytest
from lhotse.cut.set import deserialize_cut

from khumbu.cuts.lines import Context, CutLines
from khumbu.manifests import Cut, Supervision, mono_recording, resampled
from khumbu.storage import jsonl


def in_lhotse(cut):
    return deserialize_cut(json.loads(jsonl.encode(cut)))


def cut_around(supervision, recording, factor=1, context=None):
    (line,) = CutLines([(recording, [supervision])], context).at_speed(factor).lines
    (cut,) = jsonl.decode(line, Cut, "the table")
    assert jsonl.encode(cut) == line
    return cut


def random_cuts(count):
    rng = random.Random(0)
    for _ in range(count):
        rate = rng.choice([8000, 16000, 22050, 44100, 48000])
        recording = mono_recording("r", "r.flac", rate, rng.randint(3 * rate, 900 * rate))
        start = rng.choice([0.0, round(rng.uniform(0, recording.duration - 2), 2)])
        duration = rng.choice([recording.duration - start, round(rng.uniform(0.1, 2), 2)])
        words = {"word": [("A", start, duration / 3, None)]}
        yield (
            recording,
            Supervision(id="s", recording_id="r", start=start, duration=duration, channel=0, alignment=words),
        )


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_speed_copies_equal_lhotses(factor):
    for recording, supervision in random_cuts(500):
        cut, ours = (cut_around(supervision, recording, speed) for speed in (1, factor))
        assert in_lhotse(ours).to_dict() == in_lhotse(cut).perturb_speed(factor).to_dict()


@pytest.mark.parametrize("factor", [1, 0.9, 1.1])
@pytest.mark.parametrize(("direction", "share"), [("left", 1.0), ("center", 0.5), ("right", 0.0)])
def test_context_is_added_after_the_speed_changes_as_icefall_adds_it(factor, direction, share):
    for recording, supervision in random_cuts(200):
        whole = in_lhotse(cut_around(supervision, recording)).recording.to_cut()
        whole.supervisions = [lhotse.SupervisionSegment("s", "r", supervision.start, supervision.duration)]
        whole = whole.perturb_speed(factor) if factor != 1 else whole
        (theirs,) = whole.trim_to_supervisions(min_duration=20, context_direction=direction)
        ours = cut_around(supervision, recording, factor, Context(20, share))
        assert (ours.start, ours.duration) == pytest.approx((theirs.start, theirs.duration), abs=3 / 8000)
        assert ours.duration <= max(20, ours.supervisions[0].duration)


@pytest.mark.parametrize("rate", [16000, 24000])
def test_resampled_cuts_lie_on_samples_and_within_one_of_lhotses(rate):
    for recording, supervision in random_cuts(500):
        cut = cut_around(supervision, recording)
        ours, theirs = in_lhotse(resampled(cut, rate)), in_lhotse(cut).resample(rate)
        lhotse.validate(ours)
        assert ours.recording.to_dict() == theirs.recording.to_dict()
        assert abs(ours.num_samples - theirs.num_samples) <= 1 and abs(ours.start - theirs.start) <= 1 / rate
        assert ours.num_samples == pytest.approx(ours.duration * rate, abs=1e-6)
        assert ours.supervisions[0].end <= round(ours.duration, 8)  # lhotse rounds ends to 8 digits
        assert round(ours.end * rate) <= ours.recording.num_samples


@pytest.mark.parametrize("text", ["%b %s %%", '","channel":7,"x":"', "a\nb\\", "\u2028 你好"])
def test_ids_and_texts_stay_text(text):
    recording = mono_recording(text, text, 16000, 32000)
    cut = cut_around(Supervision(text, text, 0.5, 1.0, 0, text, custom={"channel": text}), recording, 0.9)
    assert (cut.id, cut.supervisions[0].recording_id, cut.text) == (f"{text}_sp0.9", f"{text}_sp0.9", text)
    assert cut.supervisions[0].custom == {"channel": text} and cut.recording.sources == recording.sources
