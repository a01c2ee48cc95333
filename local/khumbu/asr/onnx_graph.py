"""A student as an ONNX graph. It is written node by node: ONNX has whole recurrent layers, of any length."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from khumbu.asr.layers import RELU_CAP, NormalisedLayer, ResidualLayer, StreamingLayer, WideFront
from khumbu.asr.model import DeepSpeech2

_OPSET, _IR_VERSION = 17, 8
_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2], "RNN": [0]}  # ONNX's order, by torch's
_OWN_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "GRU": {"linear_before_reset": 1},
    "RNN": {"activations": ["Relu"] * 2, "clip": RELU_CAP},
}

# A direction's input weights, recurrent weights, and their two biases.
_Direction = Sequence[Tensor]


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def several(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """An input is a name, a tensor, or a list of whole numbers."""
        names = [f"{kind}_{len(self.nodes)}_{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(kind, list(map(self._named, inputs)), names, **attributes))
        return names

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(kind, 1, *inputs, **attributes)[0]

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = value.detach().numpy() if isinstance(value, Tensor) else np.array(value, np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def state_shape(model: DeepSpeech2) -> list[int] | None:
    """For one utterance."""
    shape = model.architecture
    return [shape.num_rnn_layers, 1 + (shape.rnn_type == "lstm"), 1, shape.rnn_size] if shape.is_online else None


def to_onnx(model: DeepSpeech2, bins: int) -> onnx.ModelProto:
    """From `features` [batch, frames, bins], unpadded, to `log_probs`. The online one also takes `state`."""
    graph, states = _Graph(), []
    x = _plain(graph, _front(graph, model), model.entry)
    for depth, layer in enumerate(model.layers):
        if isinstance(layer, StreamingLayer):
            x, after = _streaming(graph, x, layer, graph("Gather", "state", torch.tensor(depth), axis=0))
            states.append(graph("Unsqueeze", after, [0]))
        elif isinstance(layer, ResidualLayer):
            directions = layer.forwards.all_weights[0], layer.backwards.all_weights[0]
            x = graph("Add", x, _recurrent(graph, _plain(graph, x, [layer.norm]), "LSTM", directions)[0])
        elif isinstance(layer, NormalisedLayer):
            x = _normalised(graph, x, layer)
    logits = graph("Transpose", _plain(graph, x, model.head), perm=[1, 0, 2])
    graph.nodes.append(helper.make_node("LogSoftmax", [logits], ["log_probs"], axis=2))

    inputs: dict[str, Any] = {"features": ["batch", "frames", bins]}
    outputs: dict[str, Any] = {"log_probs": ["batch", "outputs", model.head[-1].out_features]}
    if shape := state_shape(model):
        graph.nodes.append(helper.make_node("Concat", states, ["next_state"], axis=0))
        inputs["state"] = outputs["next_state"] = [*shape[:2], "batch", shape[3]]
    ports = (
        [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in each.items()]
        for each in (inputs, outputs)
    )
    whole = helper.make_graph(graph.nodes, "deepspeech2", next(ports), next(ports), graph.constants)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)


def _front(graph: _Graph, model: DeepSpeech2) -> str:
    """Gives [frames, batch, values], the order of ONNX's recurrent layers."""
    x, front = graph("Unsqueeze", "features", [1]), model.front
    conv: Any
    for depth, conv in enumerate(front.convs):
        shape = {"strides": conv.stride, "pads": conv.padding * 2}
        if isinstance(front, WideFront):
            scale, shift = front.norms[depth]()
            x = graph("Conv", x, conv.weight * scale[:, None, None, None], shift, **shape)
            x = graph("Clip", x, torch.tensor(0.0), torch.tensor(RELU_CAP))
        else:
            x = graph("Relu", graph("Conv", x, conv.weight, conv.bias, **shape))
    return graph("Reshape", graph("Transpose", x, perm=[2, 0, 3, 1]), [0, 0, -1])


def _plain(graph: _Graph, x: str, modules: Any) -> str:
    for module in modules:
        if isinstance(module, nn.Linear):
            x = graph("Add", graph("MatMul", x, module.weight.T), module.bias)
        elif isinstance(module, nn.LayerNorm):
            x = graph("LayerNormalization", x, module.weight, module.bias, epsilon=module.eps)
        else:
            assert isinstance(module, nn.ReLU)
            x = graph("Relu", x)
    return x


def _recurrent(graph: _Graph, x: str, kind: str, directions: Sequence[_Direction], *state: str) -> list[str]:
    """The outputs, then as many states as it was given."""
    size = directions[0][1].shape[1]
    of_input, of_state, *biases = (
        torch.stack([each.unflatten(0, (-1, size))[_GATES[kind]].flatten(0, 1) for each in parts])
        for parts in zip(*directions, strict=True)
    )
    attributes: dict[str, Any] = {"hidden_size": size, "direction": "bidirectional" if directions[1:] else "forward"}
    attributes |= _OWN_ATTRIBUTES.get(kind, {})
    y, *after = graph.several(
        kind, 1 + len(state), x, of_input, of_state, torch.cat(biases, 1), "", *state, **attributes
    )
    return [graph("Reshape", graph("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, -1]), *after]


def _normalised(graph: _Graph, x: str, layer: NormalisedLayer) -> str:
    weights, biases = (each.chunk(2) if layer.cell == "gru" else (each, each) for each in layer.input_weights())
    directions = list(zip(weights, layer.recurrence, biases, layer.recurrence_bias, strict=True))
    return _recurrent(graph, x, layer.cell.upper(), directions)[0]


def _streaming(graph: _Graph, x: str, layer: StreamingLayer, state: str) -> tuple[str, str]:
    kind = type(layer.rnn).__name__
    parts = graph.several("Split", 2, state, axis=0) if kind == "LSTM" else [state]
    y, *after = _recurrent(graph, x, kind, [list(layer.rnn.parameters())], *parts)
    return _plain(graph, y, [layer.norm]), graph("Concat", *after, axis=0)
