"""Vectors for numba kernels, where its own vectoriser would not keep values in registers.

A vector may be wider than a register; LLVM then spreads it over several. Offsets count elements
from the start of a contiguous array, whatever its shape.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from khumbu.hardware import cpu_features

_WIDE = "avx512bw" in cpu_features()
LANES = 16 if _WIDE else 8  # 32-bit values in a register
REGISTERS = 32 if _WIDE else 16

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        in_llvm = ir.VectorType(manager.lookup(kind.element).get_value_type(), kind.lanes)
        super().__init__(manager, kind, in_llvm)  # type: ignore[no-untyped-call]


def _operation(describe: Callable[..., Any]) -> Any:
    """`describe` takes the arguments' types, and gives the result's type and a function that emits the code."""

    def typer(context: Any, arguments: Any) -> Any:
        result, emit = describe(*arguments)

        def generate(target: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = [
                target.make_array(kind)(target, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(arguments, cgutils.unpack_tuple(builder, packed[0]), strict=True)
            ]
            emitted = emit(builder, *values)
            return target.get_dummy_value() if result is types.none else emitted

        return result(types.StarArgTuple.from_types(arguments)), generate

    def variadic(context: Any, *arguments: Any) -> Any:
        return typer(context, arguments)

    variadic.__name__ = describe.__name__
    return intrinsic(prefer_literal=True)(variadic)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _indexes(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_I32, len(values)), values)


def _lanes(builder: Any, vector: Any, first: int, count: int) -> Any:
    return builder.shuffle_vector(vector, vector, _indexes(range(first, first + count)))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(one, one, _indexes([0] * lanes))


def _address(builder: Any, data: Any, offset: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(data.type.pointee, lanes).as_pointer())


@_operation
def load(array: Any, offset: Any, lanes: Any) -> Any:
    count = lanes.literal_value
    return Vector(array.dtype, count), lambda b, data, at, _: b.load(_address(b, data, at, count), align=1)


@_operation
def store(array: Any, offset: Any, vector: Any) -> Any:
    assert array.dtype == vector.element
    return types.none, lambda b, data, at, value: b.store(value, _address(b, data, at, vector.lanes), align=1)


@_operation
def splat(value: Any, lanes: Any) -> Any:
    return Vector(value, lanes.literal_value), lambda b, scalar, _: _splat(b, scalar, lanes.literal_value)


@_operation
def element(array: Any, offset: Any) -> Any:
    return array.dtype, lambda b, data, at: b.load(b.gep(data, [at]))


@_operation
def prefetch(array: Any, offset: Any) -> Any:
    """Asks for a line to be brought into the second-level cache. It may lie past the array's end."""

    def emit(b: Any, data: Any, at: Any) -> None:
        address = b.bitcast(b.gep(data, [at]), ir.IntType(8).as_pointer())
        _call(b, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(2), _I32(1))

    return types.none, emit


@_operation
def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in float32 scalars or vectors."""
    assert a == b == c
    name = f"llvm.fma.v{a.lanes}f32" if isinstance(a, Vector) else "llvm.fma.f32"
    return a, lambda builder, x, y, z: _call(builder, name, x.type, x, y, z)


_PAIRWISE = {
    8: "llvm.x86.avx512.pmaddubs.w.512" if _WIDE else "llvm.x86.avx2.pmadd.ub.sw",
    16: "llvm.x86.avx512.pmaddw.d.512" if _WIDE else "llvm.x86.avx2.pmadd.wd",
}


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = _indexes(range(2 * parts[0].type.count))
        parts = [builder.shuffle_vector(low, high, both) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _as_integers(builder: Any, vector: Any, bits: int) -> Any:
    return builder.bitcast(
        vector, ir.VectorType(ir.IntType(bits), vector.type.count * vector.type.element.width // bits)
    )


def _multiply_and_add(builder: Any, bits: int, a: Any, b: Any) -> Any:
    """Takes two vectors of int32 as integers of `bits`. Each two neighbours' products give one sum, twice as wide."""
    sums = ir.VectorType(ir.IntType(2 * bits), LANES * 16 // bits)
    registers = (
        [_as_integers(builder, _lanes(builder, each, first, LANES), bits) for each in (a, b)]
        for first in range(0, a.type.count, LANES)
    )
    return _joined(builder, [_call(builder, _PAIRWISE[bits], sums, *pair) for pair in registers])


@_operation
def add_product(total: Any, scalar: Any, vector: Any) -> Any:
    """total + scalar * vector. An int32 stands for two int16, whose two products are both added."""
    assert total == vector and scalar == vector.element
    lanes = vector.lanes

    def in_floats(b: Any, sums: Any, one: Any, many: Any) -> Any:
        return _call(b, f"llvm.fma.v{lanes}f32", sums.type, _splat(b, one, lanes), many, sums)

    def in_pairs(b: Any, sums: Any, one: Any, many: Any) -> Any:
        # Where there is VNNI, LLVM makes one instruction of the two.
        return b.add(sums, _multiply_and_add(b, 16, _splat(b, one, lanes), many))

    return total, in_floats if scalar == types.float32 else in_pairs


@_operation
def as_halves(vector: Any) -> Any:
    """Each int32 as the two int16 that it holds."""
    return Vector(types.int16, 2 * vector.lanes), lambda b, value: _as_integers(b, value, 16)


@_operation
def add_byte_products(halves: Any, scalar: Any, vector: Any) -> Any:
    """The int32 stand for four unsigned bytes in `scalar`, and signed ones in `vector`. The int16 sums wrap around."""

    def emit(b: Any, sums: Any, one: Any, many: Any) -> Any:
        added = b.add(sums, _multiply_and_add(b, 8, _splat(b, one, vector.lanes), many))
        # LLVM cannot see through an empty instruction, so it keeps the sums in their order, and in registers.
        parts = [_lanes(b, added, first, 2 * LANES) for first in range(0, halves.lanes, 2 * LANES)]
        return _joined(b, [b.asm(ir.FunctionType(p.type, [p.type]), "", "=v,0", [p], True) for p in parts])

    return halves, emit


@_operation
def add_halves(total: Any, halves: Any) -> Any:
    """To each int32, its two int16."""

    def emit(b: Any, sums: Any, own: Any) -> Any:
        return b.add(sums, _multiply_and_add(b, 16, _as_integers(b, own, 32), _splat(b, _I32(0x10001), total.lanes)))

    return total, emit


@_operation
def neighbours(vector: Any) -> Any:
    """With the two values of each pair swapped."""
    return vector, lambda b, x: b.shuffle_vector(x, x, _indexes(lane ^ 1 for lane in range(vector.lanes)))


@_operation
def sums_by_place(vector: Any) -> Any:
    """Four sums for each 32 values, of every fourth one."""

    def emit(b: Any, x: Any) -> Any:
        parts = [_lanes(b, x, first, 32) for first in range(0, vector.lanes, 32)]
        for half in (16, 8, 4):
            parts = [b.fadd(_lanes(b, each, 0, half), _lanes(b, each, half, half)) for each in parts]
        return _joined(b, parts)

    return Vector(vector.element, vector.lanes // 8), emit


@_operation
def as_floats(vector: Any) -> Any:
    floats = ir.VectorType(ir.FloatType(), vector.lanes)
    return Vector(types.float32, vector.lanes), lambda b, value: b.sitofp(value, floats)


@_operation
def hadamard(vector: Any) -> Any:
    """The Walsh-Hadamard transform, without its division by the root of the lanes."""
    lanes = vector.lanes

    def emit(b: Any, x: Any) -> Any:
        for distance in (1 << power for power in range(lanes.bit_length() - 1)):
            partners = b.shuffle_vector(x, x, _indexes(lane ^ distance for lane in range(lanes)))
            signs = ir.Constant(x.type, [-1.0 if lane & distance else 1.0 for lane in range(lanes)])
            x = _call(b, f"llvm.fma.v{lanes}f32", x.type, x, signs, partners)
        return x

    return vector, emit


@_operation
def from_half(bits: Any) -> Any:
    return types.float32, lambda b, x: b.fpext(b.bitcast(x, ir.HalfType()), ir.FloatType())


def _minimum(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), x, y)


@_operation
def minimum(a: Any, b: Any) -> Any:
    return a, _minimum


def _folded(builder: Any, vector: Any, combine: Callable[[Any, Any, Any], Any]) -> Any:
    while half := vector.type.count // 2:
        vector = combine(builder, _lanes(builder, vector, 0, half), _lanes(builder, vector, half, half))
    return builder.extract_element(vector, _I32(0))


@_operation
def lowest(vector: Any) -> Any:
    return vector.element, lambda b, value: _folded(b, value, _minimum)


@_operation
def total(vector: Any) -> Any:
    return vector.element, lambda b, value: _folded(b, value, ir.IRBuilder.fadd)


@_operation
def labelled(vector: Any, first: Any) -> Any:
    """Each float with its last 8 bits replaced by `first` plus its lane, so that the lowest tells its own place."""
    lanes = vector.lanes

    def emit(b: Any, value: Any, start: Any) -> Any:
        labels = b.add(_splat(b, b.trunc(start, _I32), lanes), _indexes(range(lanes)))
        kept = b.and_(b.bitcast(value, labels.type), _indexes([-256] * lanes))
        return b.bitcast(b.or_(kept, labels), value.type)

    return vector, emit


@_operation
def label(value: Any) -> Any:
    return types.int64, lambda b, x: b.zext(b.and_(b.bitcast(x, _I32), _I32(255)), ir.IntType(64))


@_operation
def power_of_two(biased: Any) -> Any:
    """2 ** n, from a float32 whose last bits hold n + 127."""
    return types.float32, lambda b, x: b.bitcast(b.shl(b.bitcast(x, _I32), _I32(23)), x.type)


@_operation
def bit_length(value: Any) -> Any:
    def emit(b: Any, x: Any) -> Any:
        return b.sub(x.type(value.bitwidth), b.ctlz(x, ir.IntType(1)(0)))

    return value, emit


def _define_operator(function: Callable[[Any, Any], Any], instruction: str) -> None:
    @_operation
    def apply(a: Any, b: Any) -> Any:
        name = f"f{instruction}" if a.element == types.float32 else instruction
        return a, lambda builder, x, y: getattr(builder, name)(x, y)

    @overload(function)
    def for_vectors(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if isinstance(a, Vector) and a == b else None


for _function, _instruction in ((operator.add, "add"), (operator.sub, "sub"), (operator.mul, "mul")):
    _define_operator(_function, _instruction)
