"""A quantizer's centres: a frame is approximated by the sum of one centre from each codebook."""

from dataclasses import dataclass, field

from khumbu.arrays import Floats
from khumbu.models.device import Device

CODEBOOK_SIZE = 256
# The paths kept in each sweep through the codebooks: without a first guess, and from one.
BEAM = (16, 4)
REFINEMENT = (16, 8, 8, 8, 8)


@dataclass(frozen=True)
class Classifier:
    """A linear first guess at each codebook's index: multi_quantization's `to_logits`."""

    weight: Floats  # [codebooks * 256, dimensions]
    bias: Floats


@dataclass(frozen=True)
class Codebooks:
    """A beam suits only centres that were trained with one. Others need `start` to be refined from."""

    centres: Floats  # [codebooks, 256, dimensions]
    start: Classifier | None = None
    device: Device = field(default_factory=Device.cpu)
    sweeps: tuple[int, ...] = ()  # by default BEAM or REFINEMENT

    @property
    def num_codebooks(self) -> int:
        return len(self.centres)

    @property
    def widths(self) -> tuple[int, ...]:
        return (1,) if self.num_codebooks == 1 else self.sweeps or (REFINEMENT if self.start else BEAM)

    def centred(self) -> tuple[Floats, Floats]:
        """An origin, and all the centres in rows, less it. The data's mean would cost the search its precision."""
        means = self.centres.mean(1, keepdims=True)
        return means.sum((0, 1)), (self.centres - means).reshape(-1, self.centres.shape[-1])
