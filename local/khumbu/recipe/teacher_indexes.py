"""Stage 9's indexes, for audio that is in no corpus."""

from pathlib import Path

from khumbu.engine.run import Run
from khumbu.engine.stamps import NotReady
from khumbu.errors import UserError
from khumbu.features.extractor import Extractor
from khumbu.models.device import Device
from khumbu.recipe.configuring import configure
from khumbu.settings import values
from khumbu.steps.teacher.sources import ComputedIndexes


def teacher_indexes(work_dir: str | Path, device: str = "cpu") -> Extractor:
    """A function from samples, at its `sampling_rate`, to the indexes that stage 9 gives in that work directory."""
    stage = Run(configure({"work_dir": values.path(str(work_dir))})).stage("codebooks", ())
    try:
        extraction = ComputedIndexes(stage).indexes().params["extraction"]
    except NotReady:
        raise UserError(f"{work_dir} has no teacher and quantizer yet. Run stages 7 and 8 there first.") from None
    extractor: Extractor = extraction.make(Device.cpu() if device == "cpu" else Device(device))
    return extractor
