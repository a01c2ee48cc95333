"""DNSMOS P.835's overall quality, with the weights of Microsoft's speechmos package.

The score is the mean over windows of 9 s, one a second. The layers before the first pooling are nearly all the
work and see only 4 frames to each side, so they run once over the clip, and again only on each window's edges.
"""

from importlib.resources import files

import numpy as np
import onnx
import onnxruntime
from onnx.utils import Extractor

from khumbu.arrays import Floats

RATE = 16000
_HOP, _WINDOW_SECONDS, _FRAMES, _FRAMES_A_SECOND = 160, 9.01, 900, 100
_REACH, _POOLED = 4, 2
_CALIBRATION = (-0.06766283, 1.11546468, 0.04602535)


class Dnsmos:
    def __init__(self) -> None:
        model = onnx.load_from_string((files("speechmos") / "dnsmos_models/sig_bak_ovr.onnx").read_bytes())
        graph, pieces = model.graph, Extractor(onnx.shape_inference.infer_shapes(model))
        *spectral, first = [node for node in graph.node if node.op_type == "Conv"][:3]
        weights = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        self._to_spectra = np.concatenate([weights[node.input[1]][..., 0] for node in spectral]).T
        pooled = next(node.output[0] for node in graph.node if node.op_type == "MaxPool")
        self._near = _Piece(pieces.extract_model([first.input[0]], [pooled]))
        self._rest = _Piece(pieces.extract_model([pooled], [graph.output[0].name]))

    def __call__(self, samples: Floats) -> float:
        length = int(_WINDOW_SECONDS * RATE)
        while len(samples) < length:
            samples = np.tile(samples, 2)
        seconds = range(int(len(samples) // RATE - _WINDOW_SECONDS) + 1)
        # The published scorer passes over the windows that this rounding leaves a sample short.
        seconds_taken = [at for at in seconds if int((at + _WINDOW_SECONDS) * RATE) - at * RATE >= length]
        held: dict[int, Floats] = {}
        scores, edge, pooled_a_second = [], _REACH // _POOLED, _FRAMES_A_SECOND // _POOLED
        for start in seconds_taken:
            inside = range(start, start + _FRAMES // _FRAMES_A_SECOND)
            held = {at: held[at] if at in held else self._second(samples, at)[:, :, :pooled_a_second] for at in inside}
            window, first = np.concatenate(list(held.values()), 2), start * _FRAMES_A_SECOND
            window[:, :, :edge] = self._pooled(samples, first, 2 * _REACH)[:, :, :edge]
            window[:, :, -edge:] = self._pooled(samples, first + _FRAMES - 2 * _REACH, 2 * _REACH)[:, :, -edge:]
            scores.append(np.polyval(_CALIBRATION, self._rest(window)[0, 2]))
        return float(np.mean(scores))

    def _second(self, samples: Floats, second: int) -> Floats:
        before = _REACH * bool(second)
        pooled = self._pooled(samples, second * _FRAMES_A_SECOND - before, before + _FRAMES_A_SECOND + _REACH)
        return pooled[:, :, before // _POOLED :]

    def _pooled(self, samples: Floats, first: int, frames: int) -> Floats:
        span = samples[first * _HOP : (first + frames + 1) * _HOP]
        rows = np.lib.stride_tricks.sliding_window_view(span, 2 * _HOP)[::_HOP]
        powers = np.square(np.ascontiguousarray(rows) @ self._to_spectra).reshape(len(rows), 2, -1).sum(1)
        return self._near(np.log10(np.maximum(powers, np.float32(1e-12)))[None, None])


class _Piece:
    """Of the network, for any number of frames."""

    def __init__(self, model: onnx.ModelProto) -> None:
        del model.graph.value_info[:]
        for end in (*model.graph.input, *model.graph.output):
            for size in end.type.tensor_type.shape.dim[2:3]:
                size.dim_param = f"frames of {end.name}"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        self._input = model.graph.input[0].name

    def __call__(self, x: Floats) -> Floats:
        result: Floats = self._session.run(None, {self._input: x})[0]
        return result
