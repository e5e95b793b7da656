"""Fixed-width vectors for kernels, where Numba's own vectorizer gives up.

They are LLVM's portable vectors, so each processor gets the widest instructions that it has. Arithmetic
and comparisons work lane by lane, and a scalar operand is repeated in every lane. Indices count elements
from the start of a contiguous array, whatever its rank, and are not checked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import unliteral
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

_I32 = ir.IntType(32)
_ARITHMETIC = {  # the builder's method for floats, signed and unsigned integers
    operator.add: ("fadd", "add", "add"),
    operator.sub: ("fsub", "sub", "sub"),
    operator.mul: ("fmul", "mul", "mul"),
    operator.truediv: ("fdiv", "", ""),
    operator.and_: ("", "and_", "and_"),
    operator.or_: ("", "or_", "or_"),
    operator.rshift: ("", "ashr", "lshr"),
}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _as_vector(context: Any, builder: Any, value: Any, source: Any, kind: VectorType) -> Any:
    """Repeat a scalar in every lane. A vector stays as it is."""
    if isinstance(source, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(kind), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, kind.dtype), _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, kind.lanes), None))


def _common(operands: Any) -> VectorType | None:
    """The one vector type among the operands, or None."""
    kinds = {kind for kind in operands if isinstance(kind, VectorType)}
    return kinds.pop() if len(kinds) == 1 else None


def _family(dtype: Any) -> int:
    """0 for floats, 1 for signed and 2 for unsigned integers."""
    if isinstance(dtype, types.Float):
        return 0
    return 1 if dtype in types.signed_domain else 2


def _define(operation: Any) -> None:
    """Teach Numba to type and to compile one operator on vectors."""

    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            if (kind := _common(args)) is None:
                return None
            result = kind if operation in _ARITHMETIC else VectorType(types.boolean, kind.lanes)
            return signature(result, *map(unliteral, args))

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        kind = next(kind for kind in sig.args if isinstance(kind, VectorType))
        left, right = (_as_vector(context, builder, *pair, kind) for pair in zip(args, sig.args, strict=True))
        family = _family(kind.dtype)
        if operation in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[operation][family])(left, right)
        compare = (builder.fcmp_ordered, builder.icmp_signed, builder.icmp_unsigned)[family]
        return compare(_COMPARISONS[operation], left, right)

    for operands in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(operation, *operands)(emit)


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _define(_operation)


def address(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """For an intrinsic whose first arguments are an array and a flat index: that element's address."""
    data = context.make_array(sig.args[0])(context, builder, args[0]).data
    return builder.gep(data, [context.cast(builder, args[1], sig.args[1], types.intp)])


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` elements, from `index` on. `lanes` must be a constant."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    kind = VectorType(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = context.get_value_type(kind)
        pointer = builder.bitcast(address(context, builder, sig, args), vector.as_pointer())
        return builder.load(pointer, align=1)

    return kind(array, index, lanes), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `index` on. Unsigned lanes are widened to the array's type."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        value = args[2]
        if array.dtype != vector.dtype:
            value = builder.zext(value, context.get_value_type(VectorType(array.dtype, vector.lanes)))
        pointer = builder.bitcast(address(context, builder, sig, args), value.type.as_pointer())
        builder.store(value, pointer, align=1)

    return types.void(array, index, vector), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`value` in each of `lanes` lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    kind = VectorType(unliteral(value), lanes.literal_value)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], kind.dtype, kind)

    return kind(kind.dtype, lanes), emit


@intrinsic
def select(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where `mask` holds and `no` elsewhere. One of the two may be a scalar."""
    if (kind := _common((yes, no))) is None:
        return None

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.select(
            args[0], *(_as_vector(context, builder, args[k], sig.args[k], kind) for k in (1, 2))
        )

    return kind(mask, yes, no), emit


@intrinsic
def to_float(typing: Any, vector: Any) -> Any:
    """Signed integers as float64."""
    kind = VectorType(types.float64, vector.lanes)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(kind))

    return kind(vector), emit


@intrinsic
def lane_of(typing: Any, vector: Any, lane: Any) -> Any:
    """One lane's value."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.dtype(vector, lane), emit


@intrinsic
def count(typing: Any, mask: Any) -> Any:
    """How many lanes of a mask hold; it may have up to 64."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.ctpop(builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64)))

    return types.int64(mask), emit


@intrinsic
def peek(typing: Any, array: Any, index: Any) -> Any:
    """One element, without the test for a negative index."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load(address(context, builder, sig, args))

    return array.dtype(array, index), emit


@intrinsic
def poke(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write one element, without the test for a negative index."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        builder.store(
            context.cast(builder, args[2], value, array.dtype), address(context, builder, sig, args)
        )

    return types.void(array, index, value), emit


@intrinsic
def bump(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Add to one element of an int64 array."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        pointer = address(context, builder, sig, args)
        builder.store(builder.add(builder.load(pointer), args[2]), pointer)

    return types.void(array, index, types.int64), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching an element into the cache. An index out of bounds does no harm."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        pointer = builder.bitcast(address(context, builder, sig, args), cgutils.voidptr_t)
        builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])

    return types.void(array, index), emit
