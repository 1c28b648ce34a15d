"""Compiles a kernel's Python source to an object file that runs without Numba."""

import itertools
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numba
import torch
from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from onmt_wr.kernels.native.cache import Signature
from onmt_wr.kernels.native.language import COMPILE_OPTIONS, FLOAT32, INT32, INT64, ViewType

_ELEMENT_TYPES = {
    torch.float32: types.float32,
    torch.bfloat16: types.uint16,
    torch.int64: types.int64,
}
_SCALAR_TYPES = {int: types.int64, bool: types.int64, float: types.float32, type(None): types.none}


def _get_parameter_types(signature: Signature) -> list[Any]:
    parameter_types: list[Any] = []
    for argument_type in signature:
        if isinstance(argument_type, tuple):
            dtype, ndim = argument_type
            parameter_types.append(ViewType(_ELEMENT_TYPES[dtype], ndim))
        else:
            parameter_types.append(_SCALAR_TYPES[argument_type])
    return parameter_types


def _load_words(builder: ir.IRBuilder, buffer: ir.Value) -> Iterator[ir.Value]:
    """Yield the consecutive 64-bit words of `buffer`."""
    pointer = builder.bitcast(buffer, INT64.as_pointer())
    for index in itertools.count():
        yield builder.load(builder.gep(pointer, [INT64(index)]))


def _emit_optional_call(builder: ir.IRBuilder, address: ir.Value, default: ir.Value) -> ir.Value:
    """Call the C function `int f(void)` at `address`, or return `default` if `address` is 0."""
    result = cgutils.alloca_once_value(builder, default)
    with builder.if_then(builder.icmp_signed("!=", address, INT64(0))):
        function = builder.inttoptr(address, ir.FunctionType(INT32, []).as_pointer())
        builder.store(builder.sext(builder.call(function, []), INT64), result)
    return builder.load(result)


def _read_argument(
    context: Any, builder: ir.IRBuilder, words: Iterator[ir.Value], parameter_type: Any
) -> ir.Value:
    if isinstance(parameter_type, ViewType):
        fields = list(itertools.islice(words, 1 + 2 * parameter_type.ndim))
        return cgutils.pack_array(builder, fields)
    word = next(words)
    if parameter_type == types.float32:
        return builder.fptrunc(builder.bitcast(word, ir.DoubleType()), FLOAT32)
    if parameter_type == types.none:
        return context.get_dummy_value()
    return word


def _build_argument_reader(parameter_types: list[Any]) -> Any:
    """Return an intrinsic that reads a kernel's arguments from the buffer that `run_kernel` packs.

    The first two pairs of words give the arguments `thread_id` and `thread_count`. Each pair has
    the address of an OpenMP function that returns the value, or else 0 and the value itself.
    """
    tuple_type = types.Tuple([types.int64, types.int64, *parameter_types])

    def generate(context: Any, builder: ir.IRBuilder, _signature: Any, values: Any) -> ir.Value:
        words = _load_words(builder, values[0])
        thread_id = _emit_optional_call(builder, next(words), default=next(words))
        thread_count = _emit_optional_call(builder, next(words), default=next(words))
        arguments = [thread_id, thread_count]
        for parameter_type in parameter_types:
            arguments.append(_read_argument(context, builder, words, parameter_type))
        return context.make_tuple(builder, tuple_type, arguments)

    @intrinsic
    def read_arguments(_typing_context: Any, buffer_type: Any) -> tuple[Any, Any]:
        return tuple_type(buffer_type), generate

    return read_arguments


def compile_kernel(
    name: str, signature: Signature, symbol: str, target_machine: llvm.TargetMachine
) -> bytes:
    """Return an object file that exports only `symbol`, a function of the argument buffer.

    `name` is a module of this package and a function in it, such as "lstm.cell_forward".
    """
    module_name, function_name = name.split(".")
    kernel = getattr(import_module(f"{__package__}.{module_name}"), function_name)
    read_arguments = _build_argument_reader(_get_parameter_types(signature))

    @numba.cfunc(types.void(types.voidptr), **COMPILE_OPTIONS)
    def call_kernel(buffer: Any) -> None:
        kernel(*read_arguments(buffer))

    llvm_module = llvm.parse_assembly(call_kernel.inspect_llvm())
    for function in llvm_module.functions:
        if function.name == call_kernel.native_name:
            function.name = symbol
        elif not function.is_declaration:
            function.linkage = "internal"
    return target_machine.emit_object(llvm_module)
