"""What the encoders of EnCodec and Mimi ask of a device."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from khumbu.arrays import Array, Floats

Signal = Any  # [time, channels], in the arithmetic's own kind of array
Carry = dict[object, Any]  # for one clip, what each layer keeps from one piece to the next
Layer = Callable[[list[Signal], list[Carry]], list[Signal]]  # takes a piece of each of several clips


class LstmWeights(NamedTuple):
    of_input: Floats
    of_hidden: Floats
    bias: Floats


class Arithmetic(Protocol):
    frames_a_step: int  # what each clip of a batch advances by
    cached_frames: int | None  # if set, clips take the convolutions singly, and the widest in pieces this long

    def signal(self, samples: Floats) -> Signal: ...

    def flipped(self, x: Signal) -> Signal:
        """Backwards in time."""

    def joined(self, parts: list[Signal]) -> Signal:
        """A copy, end to end."""

    def activated(self, parts: list[Signal]) -> Signal:
        """The same, through ELU."""

    def conv(self, kernel: Floats, bias: Floats | None, stride: int) -> Callable[[Signal], Signal]:
        """Unpadded. `kernel` is [outputs, inputs, width]."""

    def mixer(self, first: Floats, second: Floats | None, bias: Floats) -> Callable[[Signal, Signal], Signal]:
        """The sum of two signals, each multiplied by its [outputs, inputs], if it has one."""

    def lstm(self, layers: list[LstmWeights]) -> Layer:
        """The pieces come longest first."""

    def quantizer(self, codebooks: list[Floats]) -> Callable[[Signal], Array]:
        """Each codebook in turn takes the entry nearest to what is left."""
