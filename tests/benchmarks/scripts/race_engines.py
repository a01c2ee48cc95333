"""One piece of work on 12 s of speech, by khumbu and by each engine in turn, once all are loaded.

    race_engines.py WORK SPEECH.npy ENCODEC

SPEECH.npy has further speech after those 12 s, on which a teacher's quantizer is trained and peers are calibrated.
A peer is cut off at the layer needed and compiled for that one length. It passes if it stays within what khumbu allows
its own precisions: a rise of 2% in the indexes' error, or 1% of any codebook's codes changed.
"""

import copy
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import soxr
import torch
import transformers.masking_utils
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static

from khumbu import hardware
from khumbu.codecs.encodec import Encodec
from khumbu.codecs.mimi import Mimi
from khumbu.features.fbank import Fbank
from khumbu.models.device import Device
from khumbu.models.hub import model_path
from khumbu.models.placement import fastest_precision, precisions_to_try
from khumbu.quantizer.frames import outlying
from khumbu.quantizer.model import Quantizer
from khumbu.quantizer.training import train_centres
from khumbu.settings.common import RunOptions
from khumbu.teachers.precision import MOST_RISE, rise_in_error
from khumbu.teachers.table import load_teacher

sys.modules["openvino_telemetry"] = None  # or it would report its use
import nncf  # noqa: E402
import openvino  # noqa: E402

ROUNDS, CALIBRATED_CLIPS = 5, 4
work, (speech, *further), encodec = sys.argv[1], np.load(sys.argv[2]).reshape(-1, 12 * 16000), sys.argv[3]
torch.set_grad_enabled(False)


class Wrapped(torch.nn.Module):
    def __init__(self, model, run):
        super().__init__()
        self.model, self.run = model, run
        self.eval()

    def forward(self, x):
        return self.run(self.model, x)


def peers(model, prepared, scratch):
    """`prepared` gives the model's input, and is timed with it."""
    found = {"transformers": lambda: model(prepared()).numpy()}
    torch.onnx.export(model, (prepared(),), path := f"{scratch}/model.onnx", input_names=["x"], dynamo=False)
    quantize_dynamic(path, small := f"{scratch}/int8.onnx", ["MatMul"], True, True, QuantType.QInt8)
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    for name, file in (("ONNX Runtime", path), ("ONNX Runtime in int8", small)):
        session = onnxruntime.InferenceSession(file, options)
        found[name] = lambda session=session: session.run(None, {"x": prepared().numpy()})[0]
    for kind in ("f32", *["bf16"] * hardware.cpu_has_bfloat16()):
        compiled = openvino.compile_model(path, "CPU", {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": kind})
        found[f"OpenVINO in {kind}"] = lambda compiled=compiled: compiled(prepared().numpy())[0]
    if hardware.cpu_has_bfloat16():
        half = copy.deepcopy(model).bfloat16()
        found["torch in bfloat16"] = lambda: half(prepared().bfloat16()).float().numpy()
    return found


def calibrated_peers(prepared, scratch):
    """Each engine's own static int8 of the model that `peers` has exported, as its guide to transformers has it."""
    path, examples = f"{scratch}/model.onnx", [{"x": prepared(clip).numpy()} for clip in further[:CALIBRATED_CLIPS]]
    reader = SimpleNamespace(get_next=partial(next, iter(examples), None))
    narrow = not hardware.cpu_has_vnni()  # or its sums of pairs would saturate
    kinds = {"op_types_to_quantize": ["MatMul"], "activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8}
    extra = {"MatMulConstBOnly": True}
    small = f"{scratch}/static.onnx"
    quantize_static(path, small, reader, per_channel=True, reduce_range=narrow, extra_options=extra, **kinds)
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(small, options)
    model = nncf.quantize(
        openvino.Core().read_model(path), nncf.Dataset(examples), model_type=nncf.ModelType.TRANSFORMER
    )
    compiled = openvino.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1})
    return {
        "ONNX Runtime in calibrated int8": lambda: session.run(None, {"x": prepared().numpy()})[0],
        "OpenVINO in calibrated int8": lambda: compiled(prepared().numpy())[0],
    }


def stage_9(name, layer, scratch):
    folder = model_path(name, "model", lambda folder: None)
    extractor, on_cpu = transformers.AutoFeatureExtractor.from_pretrained(folder), RunOptions(device="cpu")
    names = precisions_to_try(on_cpu)
    teachers = {name: load_teacher(folder, layer, name, Device.cpu()) for name in names}
    usual, count = teachers[fastest_precision(on_cpu)], len(teachers["int8"](speech))
    frames = np.concatenate([usual(np.concatenate(further[at : at + 2])) for at in range(0, len(further), 2)])
    with ThreadPoolExecutor(1) as threads:
        centres, _ = train_centres(frames[~outlying(frames, frames)], 8, 20, 0, Device.cpu(), threads)
    search = Quantizer(centres, None, Device.cpu())
    if work == "whisper":
        model = transformers.WhisperModel.from_pretrained(folder).encoder
        model.layers, model.layer_norm = model.layers[:layer], torch.nn.Identity()
    else:
        model = transformers.AutoModel.from_pretrained(folder, num_hidden_layers=layer)

    def ours(teacher):
        search.encode(found := teacher(speech))
        return found

    def prepared(clip=speech):
        return extractor(clip, sampling_rate=16000, return_tensors="pt")[extractor.model_input_names[0]]

    sides = {f"khumbu in {name}": partial(ours, teacher) for name, teacher in teachers.items()}
    sides |= peers(Wrapped(model, lambda m, x: m(x)[0][0, :count]), prepared, scratch)
    return sides | calibrated_peers(prepared, scratch), search


def codec(scratch):
    samples = soxr.resample(speech, 16000, 24000)
    if work == "mimi":
        ours, theirs = (
            Mimi(folder := model_path("kyutai/mimi", "model", lambda folder: None), 8),
            transformers.MimiModel,
        )
        model = Wrapped(theirs.from_pretrained(folder), lambda m, x: m.encode(x, num_quantizers=8).audio_codes[0].T)
    else:
        ours, theirs = Encodec(Path(encodec)), transformers.EncodecModel
        model = Wrapped(theirs.from_pretrained(encodec), lambda m, x: m.encode(x, bandwidth=6.0).audio_codes[0, 0].T)
    # The exporter has no cdist, nor the diff that looks for packed sequences.
    transformers.masking_utils.find_packed_sequence_indices = lambda positions: None
    plain, torch.cdist = torch.cdist, lambda a, b, p=2: (b * b).sum(-1)[:, None] - 2 * a @ b.transpose(1, 2)
    found = peers(model, lambda: torch.tensor(samples)[None, None], scratch)
    torch.cdist = plain
    return {"khumbu": lambda: ours(samples)} | found


def fbank():
    import kaldi_native_fbank
    import lhotse

    ours, theirs, options = Fbank(), lhotse.Fbank(), kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
    options.mel_opts.num_bins, options.mel_opts.high_freq = 80, -400

    def native():
        (online := kaldi_native_fbank.OnlineFbank(options)).accept_waveform(16000, speech)
        online.input_finished()
        return np.array([online.get_frame(number) for number in range(online.num_frames_ready)])

    return {
        "khumbu": lambda: ours(speech),
        "lhotse": lambda: theirs.extract(speech, 16000),
        "kaldi-native-fbank": native,
    }


with tempfile.TemporaryDirectory() as scratch:
    teachers = {"wav2vec2": ("facebook/wav2vec2-base-960h", 9), "whisper": ("openai/whisper-small", 8)}
    if work in teachers:
        sides, search = stage_9(*teachers[work], scratch)
    else:
        sides = fbank() if work == "fbank" else codec(scratch)
results, seconds, report = {name: run() for name, run in sides.items()}, {name: [] for name in sides}, {}
for _ in range(ROUNDS):
    for name, run in sides.items():
        started = time.perf_counter()
        run()
        seconds[name].append(time.perf_counter() - started)
expected = results["lhotse" if work == "fbank" else "transformers"]
for name, found in results.items():
    if work in teachers:
        error, most = rise_in_error(expected, lambda frames: search.decode(search.encode(frames)))(found), MOST_RISE
    elif work == "fbank":
        error, most = np.square(found - expected).mean() / expected.var(0).mean(), 0.001
    else:
        error, most = (found != expected).mean(0).max(), 0.01
    speed = len(speech) / 16000 / statistics.median(seconds[name])
    report[name] = {"speed": speed, "error": float(error), "passes": bool(error <= most)}
print(json.dumps(report))
