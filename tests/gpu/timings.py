"""The heavy stages' arithmetic, in times real time, from samples in memory. The peer is transformers at its best."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from khumbu.codecs.encodec import Encodec
from khumbu.features.fbank import Fbank
from khumbu.quantizer.batched import TorchSearch
from khumbu.quantizer.model import Quantizer
from khumbu.quantizer.training import train_centres
from khumbu.teachers.teacher import Teacher

CLIPS_A_BATCH = 22  # 200 s, the default of --batch-duration


def speed(bench, process, rate, sort=False):
    """The best of two rounds, after one batch to warm up."""
    clips = bench.clips(rate, bench.size(6 * CLIPS_A_BATCH, 4))
    clips.sort(key=len if sort else lambda clip: 0)
    batches = [clips[first : first + CLIPS_A_BATCH] for first in range(0, len(clips), CLIPS_A_BATCH)]
    process(batches[0])
    seconds = []
    for _ in range(2):
        bench.wait()
        started = time.perf_counter()
        for batch in batches:
            process(batch)
        bench.wait()
        seconds.append(time.perf_counter() - started)
    return sum(map(len, clips)) / rate / min(seconds)


def peer_speed(bench, model, run, rate, dtype=torch.float16):
    """On batches of like lengths, so that little is padding."""
    model = model.to(bench.device.name, dtype).eval()

    @torch.inference_mode()
    def process(clips):
        padded = pad_sequence(list(map(torch.from_numpy, clips)), batch_first=True)
        return run(model, padded.to(bench.device.name, dtype)).cpu()

    return speed(bench, process, rate, sort=True)


def compared(ours, peer):
    return f"{ours:,.0f}x; transformers {peer:,.0f}x; ratio {ours / peer:.2f}"


def fbank(bench):
    return f"{speed(bench, Fbank(device=bench.device).batch, 16000):,.0f}x"


def encodec(bench):
    """Half precision changes codes, so the peer runs in both."""
    model, ours = transformers.EncodecModel.from_pretrained(bench.encodec), Encodec(bench.encodec, 6.0, bench.device)

    def encode(model, audio):
        return model.encode(audio[:, None], bandwidth=6.0).audio_codes

    exact, half = (peer_speed(bench, model, encode, 24000, dtype) for dtype in (torch.float32, torch.float16))
    expected = ours(clip := bench.clips(24000)[0])
    found = encode(model, torch.tensor(clip[None], device=bench.device.name).half())[0, 0].T.cpu().numpy()
    equal = (found[: len(expected)] == expected).mean()
    return (
        f"{compared(speed(bench, ours.batch, 24000), half)}, with {equal:.0%} of codes equal; in float32 {exact:,.0f}x"
    )


def teacher_and_search(bench):
    folder, layer = bench.teacher("wav2vec2"), bench.layer("wav2vec2")
    model = transformers.Wav2Vec2Model.from_pretrained(folder, num_hidden_layers=layer)
    peer = peer_speed(bench, model, lambda model, audio: model(audio).last_hidden_state, 16000)
    teacher = Teacher(folder, layer, "bfloat16", bench.device)
    centres = np.random.default_rng(0).normal(0, 0.3, (8, 256, teacher.config.hidden_size)).astype(np.float32)
    search = TorchSearch(Quantizer(centres, None, bench.device))
    with_search = speed(bench, teacher.followed_by(search.of_tensor).batch, 16000)
    return f"{compared(speed(bench, teacher.batch, 16000), peer)}; with the search {with_search:,.0f}x"


def quantizer_training(bench):
    frames = bench.frames(bench.size(300_000, 3000))
    with ThreadPoolExecutor(1) as threads:
        started = time.perf_counter()
        train_centres(frames, bench.size(8, 2), bench.size(20, 1), 0, bench.device, threads)
    return f"{time.perf_counter() - started:.1f} s for {len(frames):,} frames"


ALL = {
    "speed, fbank": fbank,
    "speed, EnCodec": encodec,
    "speed, teacher in bfloat16": teacher_and_search,
    "speed, quantizer training": quantizer_training,
}
