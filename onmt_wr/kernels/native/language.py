"""The Numba extension in which kernels are written: tensor views and vectors of 16 floats.

    for block in iterate_blocks(len(row)):
        row[block] = exp(row[block]) * 2

This loop reads and writes fp32 or bf16, and computes in fp32. In the last block of a row, the
lanes past the end read as zero and are not written. Vectors are explicit because LLVM vectorises
only the simplest loops by itself.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from onmt_wr.kernels.native.constants import LANE_COUNT

COMPILE_OPTIONS: dict[str, Any] = {"error_model": "numpy", "forceinline": True, "_nrt": False}
_NO_WRAPPER_OPTIONS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# Decorates kernels and their helpers. Only compiled code calls them, so they need no wrappers.
kernel: Callable[[Any], Any] = numba.njit(**COMPILE_OPTIONS, **_NO_WRAPPER_OPTIONS)

# Annotations for the values in a kernel. Numba ignores annotations and infers the types below.
type View = Any
type Vector = Any
type Block = Any

FLOAT32 = ir.FloatType()
INT16 = ir.IntType(16)
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
FLOAT32_VECTOR = ir.VectorType(FLOAT32, LANE_COUNT)
INT32_VECTOR = ir.VectorType(INT32, LANE_COUNT)
LANE_INDICES = INT32_VECTOR(list(range(LANE_COUNT)))


class ViewType(types.Type):
    """A tensor's address, shape and strides. `view[index]` has one dimension fewer.

    Numba has no bf16 type, so an `element_type` of uint16 stands for bf16.
    """

    def __init__(self, element_type: Any, ndim: int) -> None:
        self.element_type = element_type
        self.ndim = ndim
        super().__init__(f"View({element_type}, {ndim})")


class VectorType(types.Type):
    """`LANE_COUNT` fp32 values."""


class BlockType(types.Type):
    """An offset into a row, and the number of elements from there to the row's end.

    `block + count` moves the offset and keeps the number of remaining elements.
    """


class BlockIteratorType(types.SimpleIteratorType):
    """An iterator over the blocks of a row."""


VECTOR = VectorType("Vector")
BLOCK = BlockType("Block")
BLOCK_ITERATOR = BlockIteratorType("BlockIterator", BLOCK)


def _register_layout(type_class: type, get_llvm_type: Callable[[Any], ir.Type]) -> None:
    """Tell Numba how values of `type_class` are represented in LLVM."""

    @register_model(type_class)
    def create_model(manager: Any, numba_type: Any) -> Any:
        return models.PrimitiveModel(manager, numba_type, get_llvm_type(numba_type))


_register_layout(ViewType, lambda view_type: ir.ArrayType(INT64, 1 + 2 * view_type.ndim))
_register_layout(VectorType, lambda _: FLOAT32_VECTOR)
_register_layout(BlockType, lambda _: ir.ArrayType(INT64, 2))
_register_layout(BlockIteratorType, lambda _: ir.ArrayType(INT64, 2).as_pointer())


class ViewFields(NamedTuple):
    """The LLVM values of a view, as a code generator receives them."""

    element_type: Any
    address: ir.Value
    shape: Sequence[ir.Value]
    strides: Sequence[ir.Value]

    def pack(self, builder: ir.IRBuilder) -> ir.Value:
        return cgutils.pack_array(builder, [self.address, *self.shape, *self.strides])


class BlockFields(NamedTuple):
    """The LLVM values of a block, as a code generator receives them."""

    offset: ir.Value
    remaining: ir.Value

    def pack(self, builder: ir.IRBuilder) -> ir.Value:
        return cgutils.pack_array(builder, [self.offset, self.remaining])


def unpack_block(builder: ir.IRBuilder, block: ir.Value) -> BlockFields:
    return BlockFields(*cgutils.unpack_tuple(builder, block))


def emit_broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Return a vector with the scalar `value` in every lane. A vector is returned unchanged."""
    if isinstance(value.type, ir.VectorType):
        return value
    zeros = ir.VectorType(value.type, LANE_COUNT)(None)
    first_lane = builder.insert_element(zeros, value, INT32(0))
    return builder.shuffle_vector(first_lane, first_lane, INT32_VECTOR(None))


def call_intrinsic(
    builder: ir.IRBuilder, name: str, return_type: ir.Type, *arguments: ir.Value, **options: Any
) -> ir.Value:
    """Emit a call of the intrinsic `llvm.<name>`."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}")
    return builder.call(function, arguments, **options)


def _convert_argument(
    context: Any, builder: ir.IRBuilder, value: ir.Value, actual_type: Any, parameter_type: type
) -> Any:
    """Convert an operation's argument to the form that its code generator receives."""
    if parameter_type is types.Integer:
        return context.cast(builder, value, actual_type, types.int64)
    if parameter_type is types.Number:
        return context.cast(builder, value, actual_type, types.float32)
    if parameter_type is ViewType:
        address, *sizes = cgutils.unpack_tuple(builder, value)
        ndim = actual_type.ndim
        return ViewFields(actual_type.element_type, address, sizes[:ndim], sizes[ndim:])
    if parameter_type is BlockType:
        return unpack_block(builder, value)
    return value


def define_operation(
    *parameter_types: type, returns: Any, overloads: Any = None
) -> Callable[[Any], Any]:
    """Return a decorator that makes a code generator callable from kernels.

    The generator is called as `generate(builder, *arguments)`, and a kernel omits `builder`.
    An Integer argument arrives as int64, a Number as fp32, a view as `ViewFields` and a block as
    `BlockFields`.

    Args:
        parameter_types: the Numba type class of each parameter.
        returns: the result's Numba type, or a function from the argument types to it.
        overloads: the function that kernels call, such as `len`. By default, the generator itself.
    """

    def infer_return_type(*argument_types: Any) -> Any:
        if not all(map(isinstance, argument_types, parameter_types)):
            return None
        if isinstance(returns, types.Type):
            return returns
        return returns(*argument_types)

    # Numba binds a call to the typer's signature, which must have a fixed number of parameters.
    parameters = [
        inspect.Parameter(f"argument_{index}", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        for index in range(len(parameter_types))
    ]
    infer_return_type.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]

    def register_generator(generate: Any) -> Any:
        def lower_call(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            typed_values = zip(values, signature.args, parameter_types, strict=True)
            arguments = [
                _convert_argument(context, builder, value, actual_type, parameter_type)
                for value, actual_type, parameter_type in typed_values
            ]
            result = generate(builder, *arguments)
            return context.get_dummy_value() if result is None else result

        function = generate if overloads is None else overloads
        type_callable(function)(lambda _context: infer_return_type)
        lower_builtin(function, *parameter_types)(lower_call)
        return generate

    return register_generator
