"""Running an ONNX model of one input and one output."""

from collections.abc import Callable
from pathlib import Path

from khumbu.arrays import Floats
from khumbu.errors import UserError


def open_session(path: Path, trial: Floats, dimensions: int, kind: str) -> Callable[[Floats], Floats]:
    """It must take `trial`, and give an array of so many dimensions. `kind` says what it should be."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        name = session.get_inputs()[0].name
        if (found := session.run(None, {name: trial})[0].ndim) != dimensions:
            raise ValueError(f"its output has {found} dimensions")
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise UserError(f"{path} is not {kind}: {str(error).splitlines()[0][:200]}") from None
    return lambda x: session.run(None, {name: x})[0]
