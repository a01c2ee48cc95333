"""Each path's results on the device, against the CPU's. A check gives what it found, or raises."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import soundfile
import torch

from gpu.bench import TEACHERS, voice
from khumbu.codecs.by_transformers import Dac
from khumbu.codecs.encodec import Encodec
from khumbu.codecs.mimi import Mimi
from khumbu.cuts.lines import CutLines
from khumbu.features.fbank import Fbank
from khumbu.manifests import Cut, Supervision, mono_recording
from khumbu.quantizer.checkpoint import encode_with_reference, save_checkpoint
from khumbu.quantizer.classifier import fit_classifier
from khumbu.quantizer.model import Quantizer
from khumbu.quantizer.training import train_centres
from khumbu.storage import jsonl
from khumbu.table.columns import Row
from khumbu.table.layout import with_copies
from khumbu.table.runner import extract
from khumbu.table.stretching import Stretcher
from khumbu.teachers.precision import MOST_RISE, rise_in_error
from khumbu.teachers.table import load_teacher
from khumbu.teachers.teacher import Teacher
from support import models

# As shares of the variance. A GPU takes float32 for int8.
MOST_ERROR = {"float32": 1e-6, "int8": 1e-6, "bfloat16": 3e-3}


def error(found, expected):
    return float(np.square(found - expected).mean() / expected.var())


def on_both(bench, make):
    """The device's frames in one batch and clip by clip, and the CPU's."""
    theirs, ours = make(device=bench.cpu), make(device=bench.device)
    clips = bench.clips(ours.sampling_rate)
    return map(np.concatenate, (ours.batch(clips), list(map(ours, clips)), list(map(theirs, clips))))


def fbank(bench):
    batched, alone, expected = on_both(bench, Fbank)
    assert np.array_equal(batched, alone), "a clip's features depend on its batch"
    worst = np.abs(batched - expected).max()
    assert worst < 2**-6, worst
    return f"differs by at most {worst:.1e}"


def encodec(bench):
    batched, alone, expected = on_both(bench, partial(Encodec, bench.encodec, 6.0))
    equal = min((batched == expected).mean(), (alone == expected).mean())
    assert equal >= 0.995 and len(np.unique(expected)) > 50, equal
    return f"{equal:.2%} of codes equal"


def codec_of_transformers(bench, kind, save):
    batched, alone, expected = on_both(bench, partial(kind, save(bench.folder / kind.__name__), 8))
    equal = (batched == expected).mean()
    assert np.array_equal(batched, alone) and equal >= 0.99, equal
    return f"{equal:.2%} of codes equal"


def teacher(bench, name):
    is_whisper = name == "Whisper"
    folder, layer = (
        (models.save_whisper(bench.folder / name), 2) if is_whisper else (bench.teacher(name), bench.layer(name))
    )
    clips, on_cpu = bench.clips(16000), load_teacher(folder, layer, "float32", bench.cpu)
    expected, errors = np.concatenate(list(map(on_cpu, clips))), {}
    for precision, most in MOST_ERROR.items():
        ours = load_teacher(folder, layer, precision, bench.device)
        batched = np.concatenate(ours.batch(clips))
        errors[precision] = error(batched, expected)
        assert errors[precision] < most, errors
        assert np.array_equal(batched, np.concatenate(list(map(ours, clips)))), f"the batch matters in {precision}"
    return "errors " + ", ".join(f"{value:.1e} in {precision}" for precision, value in errors.items())


def logits_of_a_long_clip(bench):
    """As stage 7 and the audit take them, over more than one window."""
    clip, folder = voice(62, 16000, 7), bench.teacher("wav2vec2")
    found = error(*(Teacher(folder, None, "float32", device)(clip) for device in (bench.device, bench.cpu)))
    assert found < MOST_ERROR["float32"], found
    return f"error {found:.1e}"


def quantizer(bench):
    frames, held_out = np.split(bench.frames(bench.size(22_000, 3_500)), [-bench.size(2000, 500)])
    books = bench.size(8, 2)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        (centres, codes), (on_cpu, _) = (
            train_centres(frames, books, 3, 0, device, threads) for device in (bench.device, bench.cpu)
        )
        classifier = fit_classifier(frames, codes, centres, bench.device, threads)
    save_checkpoint(path := bench.folder / "quantizer.pt", centres, classifier)
    judge, few = Quantizer(centres, None, bench.cpu), held_out[:200]
    pairs = {
        "training": (judge.relative_error(held_out), Quantizer(on_cpu, None, bench.cpu).relative_error(held_out)),
        "multi_quantization": [
            judge.relative_error(few, encode_with_reference(path, few, device.name))
            for device in (bench.device, bench.cpu)
        ],
    }
    for name, start in (("beam", None), ("refinement", classifier)):
        pairs[name] = [
            Quantizer(centres, start, device).relative_error(held_out) for device in (bench.device, bench.cpu)
        ]
    assert all(
        abs(ours / theirs - 1) < (0.05 if name == "training" else 0.01) for name, (ours, theirs) in pairs.items()
    ), pairs
    return "; ".join(f"{name} {ours:.4f} ({theirs:.4f})" for name, (ours, theirs) in pairs.items())


def cuts_on_disk(bench, count):
    recordings = []
    for number, clip in enumerate(bench.clips(16000, count)):
        soundfile.write(path := bench.folder / f"{number}.flac", clip, 16000)
        supervision = Supervision(str(number), str(number), 0, len(clip) / 16000, 0)
        recordings.append((mono_recording(str(number), str(path), 16000, len(clip)), [supervision]))
    return jsonl.decode(jsonl.as_text(CutLines(recordings).at_speed(1).lines), Cut, bench.folder)


def frames_of(cuts, extractor):
    frames = []

    def store(cut, pieces):
        frames.extend(pieces)
        return Row(cut.id)

    assert not any(row.fault for row in extract(cuts, extractor, store, lambda seconds: None, 1e4))
    return np.concatenate(frames)


def stretched_copies(bench):
    """The teacher runs on the originals alone, and each copy has as many frames as the teacher would give it."""
    originals = cuts_on_disk(bench, 4)
    cuts, stored = with_copies(originals, []), {}
    teacher = Teacher(bench.teacher("wav2vec2"), bench.layer("wav2vec2"), "float32", bench.device)

    def store(cut, pieces):
        stored[cut.id] = np.concatenate(list(pieces))
        return Row(cut.id)

    stretcher = Stretcher(cuts, teacher, 0.02, store)
    rows = extract(stretcher.computed, teacher, stretcher.store, lambda seconds: None, 1e4)
    assert stretcher.computed == originals and len(list(stretcher.with_copies(rows, lambda seconds: None))) == 12
    for cut in cuts:
        computed = frames_of([cut], teacher)
        assert stored[cut.id].shape == computed.shape and (cut.speed != 1 or error(stored[cut.id], computed) < 1e-6)
    return "the copies have the teacher's frame counts"


def check_of_precision(bench):
    folder, layer = bench.teacher("wav2vec2"), bench.layer("wav2vec2")
    exact, rough = (
        np.concatenate(Teacher(folder, layer, precision, bench.device).batch(bench.clips(16000)))
        for precision in ("float32", "bfloat16")
    )
    centres = exact[np.random.default_rng(0).integers(len(exact), size=(2, 256))] / 2
    search = Quantizer(centres, None, bench.device)
    rise = rise_in_error(exact, lambda frames: search.decode(search.encode(frames)))
    assert rise(rough) <= MOST_RISE < rise(exact[::-1])
    return f"bfloat16 changes the indexes' error by {rise(rough):+.2%}"


@contextmanager
def little_memory(bench, extractor, cuts):
    """Room for the longest clips, and not for all. The CPU has no such limit, so there it is feigned."""
    if not bench.device.is_gpu:
        batch = extractor.batch

        def limited(waves):
            if len(waves) > 3:
                raise torch.OutOfMemoryError
            return batch(waves)

        extractor.batch = limited
        yield
        return
    card, peaks = torch.device(bench.device.name), []
    for some in ([max(cuts, key=lambda cut: cut.duration)], cuts):
        bench.free_memory()
        torch.cuda.reset_peak_memory_stats(card)
        frames_of(some, extractor)
        peaks.append((torch.cuda.max_memory_reserved(card), torch.cuda.max_memory_allocated(card)))
    bench.free_memory()
    (for_one, _), (_, for_all) = peaks
    assert for_one < for_all, "a batch takes no more memory than one clip, so it cannot be made to run out"
    room = for_one + (for_all - for_one) / 2
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(card).total_memory, card)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, card)


def out_of_memory(bench):
    cuts, limits = cuts_on_disk(bench, bench.size(200, 8)), []
    for extractor in (
        Teacher(bench.teacher("wav2vec2"), bench.layer("wav2vec2"), "float32", bench.device),
        Encodec(bench.encodec, 6.0, bench.device),
    ):
        expected = frames_of(cuts, extractor)
        with little_memory(bench, extractor, cuts):
            found = frames_of(cuts, extractor)
        assert extractor.batch_seconds < sum(cut.duration for cut in cuts), "memory never ran out"
        assert (found == expected).mean() >= 0.995
        limits.append(f"{extractor.batch_seconds:.0f} s")
    return f"the teacher and EnCodec went on, with batches of {' and '.join(limits)}"


ALL = {
    "fbank": fbank,
    "EnCodec": encodec,
    "Mimi": partial(codec_of_transformers, kind=Mimi, save=models.save_mimi),
    "DAC": partial(codec_of_transformers, kind=Dac, save=models.save_dac),
    **{f"teacher, {name}": partial(teacher, name=name) for name in (*TEACHERS, "Whisper")},
    "teacher, logits of 62 s": logits_of_a_long_clip,
    "quantizer: errors, with the CPU's": quantizer,
    "stretched copies": stretched_copies,
    "the check of a precision": check_of_precision,
    "out of memory": out_of_memory,
}
