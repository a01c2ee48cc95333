"""A network's matrix products, by the fastest means that a device has for a precision."""

import itertools
from collections.abc import Callable
from functools import cache, lru_cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu import hardware
from khumbu.arrays import Array
from khumbu.models.device import Device


class SpectralConvolution:
    """A wide grouped convolution as products of spectra, which at 128 taps takes a sixteenth of the multiplications.

    It is unpadded, from [frames, channels] to the same, in float32. The rounding depends on all of the input.
    """

    def __init__(self, kernel: Tensor, bias: Tensor | None, groups: int) -> None:
        _, self._inputs, self._width = kernel.shape
        self._bias, self._size = bias, 2 * self._width
        spectra = torch.fft.rfft(kernel, self._size).conj_physical_().unflatten(0, (groups, -1))
        self._weights = spectra.permute(3, 0, 2, 1).flatten(0, 1).contiguous()  # [frequencies * groups, in, out]

    def __call__(self, x: Tensor) -> Tensor:
        frames, step = len(x) - self._width + 1, self._size - self._width + 1
        blocks = F.pad(x, (0, 0, 0, -frames % step)).unfold(0, self._size, step)
        spectra = torch.fft.rfft(blocks).permute(2, 1, 0).reshape(-1, self._inputs, len(blocks))
        products = torch.bmm(spectra.transpose(1, 2).contiguous(), self._weights)
        by_block = products.transpose(0, 1).reshape(len(blocks), self._width + 1, -1)
        y: Tensor = torch.fft.irfft(by_block, self._size, 1)[:, :step].flatten(0, 1)[:frames]
        return y if self._bias is None else y + self._bias


Layer = Callable[[Tensor], Tensor]

ACTIVATIONS: dict[str, Layer] = {
    "none": lambda x: x,
    "gelu": F.gelu,
    "gelu_python": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
    "swish": F.silu,
}
_FUSED: dict[str, tuple[str, list[float], str]] = {"none": ("none", [], ""), "gelu": ("gelu", [], "none")}
_LEAST_FRAMES_BY_HEAD, _FRAMES_A_SHAPE = 200, 32
_LEAST_TAPS_BY_SPECTRA = 64


class Products:
    """Makes layers that take any float type and give `dtype`."""

    def __init__(self, device: Device, precision: str = "float32") -> None:
        self.device = device
        # A device without the integer kernels takes float32, which the integers stand in for.
        self._precision, self._in_integers = precision, precision.startswith("int") and device.tuned
        self._rounded: torch.dtype = torch.float32 if precision.startswith("int") else getattr(torch, precision)
        # torch's own emulation of bfloat16 is many times slower than rounding around a float32 product.
        self.dtype = self._rounded if precision == "bfloat16" and device.has_bfloat16 else torch.float32
        self.tile_rows = 5120 if device.is_gpu else 384  # a default batch of a teacher fills two of the larger
        self.own_kernels = device.tuned and self._rounded == torch.float32
        self._packs = device.tuned and _onednn_works(self.dtype)
        self.has_flash_attention = device.is_gpu and self.dtype == torch.bfloat16 and device.has_bfloat16

    def exact(self) -> "Products":
        return Products(self.device)

    def operand(self, x: Tensor) -> Tensor:
        return x.to(self._rounded).to(self.dtype)

    def by_rows(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """A function of single rows, made of these layers. Our own kernels round a row alike among any others."""
        return function(*inputs) if self.own_kernels else in_tiles(function, self.tile_rows, *inputs)

    def dense(self, weight: Tensor, bias: Tensor | None, activation: str = "none") -> Layer:
        """[rows, inputs] to [rows, outputs]."""
        weight, bias = self.operand(weight), None if bias is None else self.operand(bias)
        if self.own_kernels:
            return _compiled(self._matrix(weight.numpy().T, None if bias is None else bias.numpy()), activation)
        if not self._packs:
            return lambda x: ACTIVATIONS[activation](F.linear(self.operand(x), weight, bias))
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), self.tile_rows)
        fused = activation if activation in _FUSED else "none"
        after = ACTIVATIONS["none" if activation in _FUSED else activation]
        return lambda x: after(torch.ops.mkldnn._linear_pointwise(self.operand(x), packed, bias, *_FUSED[fused]))

    def conv(self, kernel: Tensor, bias: Tensor | None, stride: int, activation: str = "none") -> Layer:
        """Unpadded, from one clip's [frames, channels] to the same."""
        width = kernel.shape[2]
        if self.device.tuned and self._rounded == torch.float32 and width > stride:
            from khumbu.kernels.convolution import Convolution

            arrays = kernel.float().numpy(), None if bias is None else bias.float().numpy()
            return _compiled(Convolution(*arrays, stride, self._matrix), activation)
        dense = self.dense(as_dense(kernel), bias, activation)
        return lambda x: dense(windows(self.operand(x), width, stride).contiguous())

    def _matrix(self, weights: Array, bias: Array | None = None) -> Callable[..., Array]:
        from khumbu.kernels.matrix import Matrix
        from khumbu.kernels.rounded import rounded_matrix

        return rounded_matrix(weights, bias, self._precision) if self._in_integers else Matrix(weights, bias)

    def long_attention(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Over so many frames that it pays to round its products too."""
        if not self._in_integers or query.shape[2] % 32:
            return self.attention(query, key, value, None)
        from khumbu.kernels.attention import attend_in_integers

        return torch.from_numpy(attend_in_integers(query.numpy(), key.numpy(), value.numpy()))

    def flash_attention(self, query: Tensor, key: Tensor, value: Tensor, lengths: list[int]) -> Tensor:
        """For clips that lie end to end, all [frames, heads, width], in one call. Each attends to itself alone."""
        starts, longest = _starts(tuple(lengths), self.device.name), max(lengths)
        outputs = torch.ops.aten._flash_attention_forward(
            query, key, value, starts, starts, longest, longest, 0.0, False, False
        )
        mixed: Tensor = outputs[0]
        return mixed

    def attention(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        """For one clip, all [heads, frames, width]."""
        frames, wanted = key.shape[1], query.shape[1]
        if self.device.tuned and self.dtype == torch.float32 and bias is None and frames >= _LEAST_FRAMES_BY_HEAD:
            from khumbu.kernels.attention import attend

            return torch.from_numpy(attend(query.numpy(), key.numpy(), value.numpy()))
        by_head = self._packs and self.dtype == torch.bfloat16 and not hardware.cpu_has_amx()
        if not by_head or frames < _LEAST_FRAMES_BY_HEAD:
            mask = None if bias is None else bias.to(query.dtype)[None]
            return F.scaled_dot_product_attention(query[None], key[None], value[None], mask)[0]
        # Without AMX, torch's fused attention runs at float32's speed. The padding keeps the shapes few.
        query, key, value = (
            F.pad(x, (0, 0, 0, -x.shape[1] % _FRAMES_A_SHAPE)) for x in (query * query.shape[2] ** -0.5, key, value)
        )
        for head in range(len(query)):
            scores = query[head] @ key[head].T
            if bias is not None:
                scores[:frames, :frames] += bias[head]
            scores[:, frames:] = -torch.inf
            query[head] = scores.softmax(1) @ value[head]
        return query[:, :wanted]

    def grouped_conv(self, kernel: Tensor, bias: Tensor | None, groups: int) -> Callable[[list[Tensor]], list[Tensor]]:
        """From clips of [frames, channels] to the same, each padded with half the kernel's width of zeros."""
        on_cpu_in_bfloat16 = self.dtype == torch.bfloat16 and not self.device.is_gpu
        if on_cpu_in_bfloat16 and not hardware.bfloat16_suits_groups_of(kernel.shape[1]):
            return self.exact().grouped_conv(kernel, bias, groups)
        gap = kernel.new_zeros(kernel.shape[2] // 2, len(kernel))
        if self.device.tuned and self._rounded == torch.float32 and kernel.shape[2] >= _LEAST_TAPS_BY_SPECTRA:
            spectral = SpectralConvolution(kernel, bias, groups)
            return lambda clips: [spectral(torch.cat([gap, clip, gap]))[: len(clip)] for clip in clips]
        conv = (self._grouped_products if self.device.is_gpu else self._direct_grouped_conv)(kernel, bias, groups)

        def end_to_end(clips: list[Tensor]) -> list[Tensor]:
            """The zeros between two clips pad both."""
            y = conv(torch.cat([gap, *(part for clip in clips for part in (clip, gap))]))
            starts = itertools.accumulate((len(clip) + len(gap) for clip in clips), initial=0)
            return [y[at : at + len(clip)] for at, clip in zip(starts, clips, strict=False)]

        return end_to_end

    def _grouped_products(self, kernel: Tensor, bias: Tensor | None, groups: int) -> Layer:
        """cuDNN's own kernel for so wide a convolution takes longer than all the rest of a teacher."""
        _, inputs, width = kernel.shape
        weight = self.operand(as_dense(kernel)).view(groups, -1, width * inputs).transpose(1, 2)
        shift = weight.new_zeros(len(kernel)) if bias is None else self.operand(bias)

        def conv(x: Tensor) -> Tensor:
            by_group = self.operand(x).view(len(x), groups, inputs).transpose(0, 1).reshape(groups, -1)
            rows = by_group.unfold(1, width * inputs, inputs).contiguous()
            return torch.baddbmm(shift.view(groups, 1, -1), rows, weight).transpose(0, 1).flatten(1)

        return lambda x: in_tiles(conv, self.tile_rows // 2, x, halo=width - 1)

    def _direct_grouped_conv(self, kernel: Tensor, bias: Tensor | None, groups: int) -> Layer:
        kernel = self.operand(kernel)[:, :, None].contiguous(memory_format=torch.channels_last)
        bias, halo = None if bias is None else self.operand(bias), kernel.shape[-1] - 1
        layout = [0, 0], [1, 1], [1, 1], groups  # padding, stride, dilation
        if self._packs:
            shape = [1, len(kernel), 1, self.tile_rows + halo]
            kernel = torch.ops.mkldnn._reorder_convolution_weight(kernel, *layout, shape)

        def conv(x: Tensor) -> Tensor:
            image = self.operand(x)[None, None].permute(0, 3, 1, 2)
            if self._packs:
                y: Tensor = torch.ops.mkldnn._convolution_pointwise(image, kernel, bias, *layout, *_FUSED["none"])
            else:
                y = F.conv2d(image, kernel, bias, groups=groups)
            return y[0, :, 0].T

        return lambda x: in_tiles(conv, self.tile_rows, x, halo=halo)


@lru_cache(maxsize=1)  # so that all the layers of a batch share one copy to the GPU
def _starts(lengths: tuple[int, ...], device: str) -> Tensor:
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=device)


def _compiled(product: Callable[[Array], Array], activation: str) -> Layer:
    if ACTIVATIONS[activation] is not F.gelu:
        return lambda x: ACTIVATIONS[activation](torch.from_numpy(product(x.numpy())))
    from khumbu.kernels.activations import gelu

    def with_gelu(x: Tensor) -> Tensor:
        y = torch.from_numpy(product(x.numpy())).contiguous()
        gelu(y.numpy().ravel())
        return y

    return with_gelu


@cache
def _onednn_works(dtype: torch.dtype) -> bool:
    """These operators are internal to torch, so a build or a release may lack them."""
    try:
        ones = torch.ones(2, 4, dtype=dtype)
        packed = torch.ops.mkldnn._reorder_linear_weight(ones, 2)
        image = ones.view(1, 2, 1, 4).contiguous(memory_format=torch.channels_last)
        layout = [0, 0], [1, 1], [1, 1], 1
        kernel = torch.ops.mkldnn._reorder_convolution_weight(image, *layout, list(image.shape))
        linear = torch.ops.mkldnn._linear_pointwise(ones, packed, None, *_FUSED["none"])
        conv = torch.ops.mkldnn._convolution_pointwise(image, kernel, None, *layout, *_FUSED["none"])
    except (AttributeError, RuntimeError, TypeError):
        return False
    return bool((linear == 4).all() and (conv == 8).all())


def in_tiles(function: Callable[..., Tensor], rows: int, *inputs: Tensor, halo: int = 0) -> Tensor:
    """A function of single rows, or of each with the `halo` after it, always called for `rows` of them.

    Libraries choose their order of summing by the shape. With one shape, a row's rounding does not
    depend on what else is in the batch; in bfloat16 that rounding is enough to change codes.
    """
    count = len(inputs[0]) - halo
    result: Tensor | None = None
    for first in range(0, count, rows):
        tiles = [x[first : first + rows + halo] for x in inputs]
        if (short := first + rows - count) > 0:
            tiles = [torch.cat([x, x.new_zeros(short, *x.shape[1:])]) for x in tiles]
        y = function(*tiles)
        result = y.new_empty(count, *y.shape[1:]) if result is None else result
        result[first : first + rows] = y[: count - first]
    assert result is not None
    return result


def windows(x: Tensor, width: int, stride: int) -> Tensor:
    """A view of [frames, channels] with the inputs of each of a convolution's output frames as a row."""
    frames, channels = (len(x) - width) // stride + 1, x.shape[1]
    return x.contiguous().as_strided((frames, width * channels), (stride * channels, 1))


def as_dense(kernel: Tensor) -> Tensor:
    """A convolution's [outputs, inputs, width] as the weight that multiplies those rows."""
    return kernel.transpose(1, 2).flatten(1)
