"""Operations on vectors. Kernels call them without the `builder` argument."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types

from onmt_wr.kernels.native.constants import LANE_COUNT
from onmt_wr.kernels.native.language import (
    FLOAT32,
    FLOAT32_VECTOR,
    INT32,
    INT32_VECTOR,
    INT64,
    LANE_INDICES,
    VECTOR,
    BlockFields,
    BlockType,
    VectorType,
    ViewFields,
    ViewType,
    call_intrinsic,
    define_operation,
    emit_broadcast,
)

_LANE_BITMASK = ir.IntType(LANE_COUNT)
_ZEROS = FLOAT32_VECTOR(None)

_MAX_EXP_ARGUMENT = 80.0  # exp(-80) is far from the denormal numbers, which are slow
_LOG2_E = 1.442695041
# Their sum is ln 2. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.12194440e-4
# Adding this rounds to an integer n, and leaves n + 127, the exponent field of 2ⁿ, in the low bits.
_ROUNDING_BIAS = 1.5 * 2**23 + 127


class _Bfloat16VectorType(ir.Type):
    """A vector of bf16 pairs. llvmlite has no class for LLVM's `bfloat`."""

    def _to_string(self) -> str:
        return f"<{2 * LANE_COUNT} x bfloat>"


_BFLOAT16_VECTOR = _Bfloat16VectorType()


def _emit_maximum(builder: IRBuilder, left: Value, right: Value) -> Value:
    """A NaN in `left` propagates, so that a diverged run is detected."""
    return builder.select(builder.fcmp_ordered("<", left, right), right, left)


def _define_elementwise(function: Any, emit: Callable[[IRBuilder, Value, Value], Value]) -> None:
    """Overload the binary `function` for two vectors, and for a vector with a number."""

    def generate(builder: IRBuilder, left: Value, right: Value) -> Value:
        return emit(builder, emit_broadcast(builder, left), emit_broadcast(builder, right))

    define_operation(VectorType, VectorType, returns=VECTOR, overloads=function)(generate)
    define_operation(VectorType, types.Number, returns=VECTOR, overloads=function)(generate)
    define_operation(types.Number, VectorType, returns=VECTOR, overloads=function)(generate)


def _define_arithmetic(instruction: Callable[..., Value], *operators: Any) -> None:
    """The `contract` flag allows LLVM to fuse a multiplication with an addition."""
    for function in operators:
        _define_elementwise(function, partial(instruction, flags=["contract"]))


_define_arithmetic(IRBuilder.fadd, operator.add, operator.iadd)
_define_arithmetic(IRBuilder.fsub, operator.sub, operator.isub)
_define_arithmetic(IRBuilder.fmul, operator.mul, operator.imul)
_define_arithmetic(IRBuilder.fdiv, operator.truediv, operator.itruediv)
_define_elementwise(max, _emit_maximum)


@define_operation(types.Number, returns=VECTOR)
def broadcast(builder: IRBuilder, value: Value) -> Value:
    """Return a vector with `value` in every lane."""
    return emit_broadcast(builder, value)


@define_operation(VectorType, returns=types.float32)
def reduce_sum(builder: IRBuilder, vector: Value) -> Value:
    name = f"vector.reduce.fadd.v{LANE_COUNT}f32"
    return call_intrinsic(builder, name, FLOAT32, FLOAT32(-0.0), vector, fastmath=["reassoc"])


@define_operation(VectorType, returns=types.float32)
def reduce_max(builder: IRBuilder, vector: Value) -> Value:
    name = f"vector.reduce.fmax.v{LANE_COUNT}f32"
    return call_intrinsic(builder, name, FLOAT32, vector, fastmath=["nnan"])


@define_operation(VectorType, VectorType, returns=VECTOR)
def select_where_positive(builder: IRBuilder, condition: Value, vector: Value) -> Value:
    """Return `vector` in the lanes where `condition` is positive or NaN, and 0 in the others."""
    return builder.select(builder.fcmp_unordered(">", condition, _ZEROS), vector, _ZEROS)


@define_operation(VectorType, types.Number, returns=types.boolean)
def is_any_at_least(builder: IRBuilder, vector: Value, threshold: Value) -> Value:
    lane_flags = builder.fcmp_ordered(">=", vector, emit_broadcast(builder, threshold))
    return builder.icmp_unsigned("!=", builder.bitcast(lane_flags, _LANE_BITMASK), _LANE_BITMASK(0))


@define_operation(VectorType, VectorType, returns=VECTOR)
def pack_bf16_pairs(builder: IRBuilder, low: Value, high: Value) -> Value:
    """Put two values that were loaded from bf16 in the low and high half of each lane."""
    low_bits = builder.lshr(builder.bitcast(low, INT32_VECTOR), INT32_VECTOR(16))
    pair_bits = builder.or_(low_bits, builder.bitcast(high, INT32_VECTOR))
    return builder.bitcast(pair_bits, FLOAT32_VECTOR)


@define_operation(VectorType, ViewType, types.Integer, VectorType, returns=VECTOR)
def multiply_add(
    builder: IRBuilder, sums: Value, row: ViewFields, word_index: Value, weights: Value
) -> Value:
    """Return sums + word × weights, for the 32-bit word of `row` at `word_index`.

    In bf16, the word and each lane of `weights` hold a pair, and their dot product is added.
    """
    words = builder.inttoptr(row.address, FLOAT32.as_pointer())
    word = builder.load(builder.gep(words, [word_index]), align=2)
    factors = emit_broadcast(builder, word)
    if row.element_type == types.float32:
        name = f"fma.v{LANE_COUNT}f32"
        return call_intrinsic(builder, name, FLOAT32_VECTOR, factors, weights, sums)
    factor_pairs = builder.bitcast(factors, _BFLOAT16_VECTOR)
    weight_pairs = builder.bitcast(weights, _BFLOAT16_VECTOR)
    name = "x86.avx512bf16.dpbf16ps.512"
    return call_intrinsic(builder, name, FLOAT32_VECTOR, sums, factor_pairs, weight_pairs)


@define_operation(VectorType, returns=VECTOR)
def exp(builder: IRBuilder, vector: Value) -> Value:
    """Compute exp as 2ⁿ × exp(remainder), to fp32 precision. The argument is clamped to ±80."""
    emit_fmuladd = partial(call_intrinsic, builder, f"fmuladd.v{LANE_COUNT}f32", FLOAT32_VECTOR)

    upper_bound = FLOAT32_VECTOR(_MAX_EXP_ARGUMENT)
    clamped = _emit_maximum(builder, vector, FLOAT32_VECTOR(-_MAX_EXP_ARGUMENT))
    clamped = builder.select(builder.fcmp_ordered(">", clamped, upper_bound), upper_bound, clamped)

    bias = FLOAT32_VECTOR(_ROUNDING_BIAS)
    biased_exponent = emit_fmuladd(clamped, FLOAT32_VECTOR(_LOG2_E), bias)
    exponent = builder.fsub(biased_exponent, bias)
    remainder = emit_fmuladd(exponent, FLOAT32_VECTOR(-_LN2_HIGH), clamped)
    remainder = emit_fmuladd(exponent, FLOAT32_VECTOR(-_LN2_LOW), remainder)

    taylor_series = FLOAT32_VECTOR(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        taylor_series = emit_fmuladd(taylor_series, remainder, FLOAT32_VECTOR(coefficient))
    power_bits = builder.shl(builder.bitcast(biased_exponent, INT32_VECTOR), INT32_VECTOR(23))
    return builder.fmul(taylor_series, builder.bitcast(power_bits, FLOAT32_VECTOR))


@define_operation(types.Integer, BlockType, types.Number, returns=VECTOR)
def compute_dropout_mask(builder: IRBuilder, seed: Value, block: BlockFields, rate: Value) -> Value:
    """Return 0 with probability `rate`, and otherwise 1 / (1 - rate), in each lane.

    The mask is a hash of the 64-bit `seed` and the offset, so a backward pass can recompute it.
    """
    bits = builder.add(LANE_INDICES, emit_broadcast(builder, builder.trunc(block.offset, INT32)))
    high_seed = builder.lshr(seed, INT64(32))
    for seed_half, second_multiplier in ((seed, 0x7FEB352D), (high_seed, 0x2C1B3C6D)):
        bits = builder.xor(bits, emit_broadcast(builder, builder.trunc(seed_half, INT32)))
        for multiplier in (0x21F0AAAD, second_multiplier):
            bits = builder.xor(bits, builder.lshr(bits, INT32_VECTOR(15)))
            bits = builder.mul(bits, INT32_VECTOR(multiplier))

    threshold = builder.fptoui(builder.fmul(rate, FLOAT32(2.0**24)), INT32)
    high_24_bits = builder.lshr(bits, INT32_VECTOR(8))
    is_kept = builder.icmp_signed(">=", high_24_bits, emit_broadcast(builder, threshold))
    scale = builder.fdiv(FLOAT32(1), builder.fsub(FLOAT32(1), rate))
    return builder.select(is_kept, emit_broadcast(builder, scale), _ZEROS)
