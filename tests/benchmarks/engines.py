"""The models beside the fastest engines, and what Mimi's round trip costs."""

import json

import jiwer
import numpy as np
import soundfile
import soxr
import torch
import transformers

from benchmarks.measuring import script
from khumbu.codecs.by_transformers import Decoder
from khumbu.codecs.mimi import Mimi
from khumbu.models.hub import model_path
from khumbu.teachers.teacher import Teacher

WORKS, LEAST_MIMI_OVER_TRANSFORMERS, NOISE = ("wav2vec2", "whisper", "mimi", "encodec", "fbank"), 1.6, 0.95
LEAST_WAV2VEC2_OVER_PEERS = 1.2


def engines(inputs):
    """It needs tests/benchmarks/requirements.txt."""
    np.save(speech := inputs.fresh("speech") / "speech.npy", inputs.speech(12 * 21))
    print("| Work | khumbu | Peers that pass the check | Ratio to the best | Peers that fail it |\n|-|-|-|-|-|")
    holds = True
    for work in WORKS:
        found = script("race_engines", work, speech, inputs.encodec() if work == "encodec" else "", cores=1).report
        own = {name: found.pop(name) for name in list(found) if name.startswith("khumbu")}
        ours = max(own.values(), key=lambda each: (each["passes"], each["speed"]))
        ratio = ours["speed"] / max(each["speed"] for each in found.values() if each["passes"])
        cells = (
            "; ".join(
                f"{name} {each['speed']:,.1f}x ({each['error']:.1e})"
                for name, each in found.items()
                if each["passes"] == side
            )
            for side in (True, False)
        )
        shown = "; ".join(f"{name} {each['speed']:,.1f}x ({each['error']:.1e})" for name, each in own.items())
        print(f"| {work} | {shown} | {next(cells)} | **{ratio:.2f}** | {next(cells)} |", flush=True)
        holds &= ours["passes"] and ratio >= NOISE * (LEAST_WAV2VEC2_OVER_PEERS if work == "wav2vec2" else 1)
        if work == "mimi":
            holds &= ours["speed"] / found["transformers"]["speed"] >= NOISE * LEAST_MIMI_OVER_TRANSFORMERS
    return holds


@torch.no_grad()
def round_trip(inputs):
    """On LibriSpeech's dev excerpt: all 32 codebooks against transformers', and the WER after 8 of them."""
    folder, teacher = model_path("kyutai/mimi", "mimi", lambda folder: None), Teacher(inputs.teacher(), None)
    theirs, ours, decode = transformers.MimiModel.from_pretrained(folder), Mimi(folder, 32), Decoder(folder, "mimi")
    texts, equal, said = [], [], {"as it is": [], "khumbu": [], "transformers": []}
    for transcript in sorted((inputs.corpora / "LibriSpeech/dev-clean-2").rglob("*.trans.txt")):
        for name, text in (line.split(maxsplit=1) for line in transcript.read_text().splitlines()):
            samples = soxr.resample(
                soundfile.read(transcript.with_name(f"{name}.flac"), dtype="float32")[0], 16000, 24000
            )
            codes, expected = ours(samples), theirs.encode(torch.tensor(samples)[None, None]).audio_codes
            equal.append(codes == expected[0].T.numpy())
            sounds = (
                samples,
                np.concatenate(list(decode(codes[:, :8]))),
                theirs.decode(expected[:, :8])[0].flatten().numpy(),
            )
            for own, sound in zip(said.values(), sounds, strict=True):
                own.append(" ".join(teacher.words([teacher(soxr.resample(sound, 24000, 16000))])))
            texts.append(text)
    shares, errors = (
        np.concatenate(equal).mean(0),
        {name: round(100 * jiwer.wer(texts, own), 2) for name, own in said.items()},
    )
    print(f"{len(texts)} clips. Equal: {shares[:8].min():.2%} in the worst of 8 codebooks, {shares.min():.2%} of 32.")
    print(f"WER: {json.dumps(errors)}")
    return shares.min() >= 0.99 and abs(errors["khumbu"] - errors["transformers"]) <= 0.5


CHECKS = {"engines": engines, "round-trip": round_trip}
