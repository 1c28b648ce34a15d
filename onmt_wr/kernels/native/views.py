"""Slicing, loading and storing of views. Kernels call these without the `builder` argument."""

import operator
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin

from onmt_wr.kernels.native.constants import LANE_COUNT
from onmt_wr.kernels.native.language import (
    BLOCK,
    BLOCK_ITERATOR,
    FLOAT32,
    INT16,
    INT32,
    INT32_VECTOR,
    INT64,
    LANE_INDICES,
    VECTOR,
    BlockFields,
    BlockIteratorType,
    BlockType,
    VectorType,
    ViewFields,
    ViewType,
    call_intrinsic,
    define_operation,
    emit_broadcast,
    unpack_block,
)

_BFLOAT16 = types.uint16
_STORAGE_TYPES = {types.float32: FLOAT32, _BFLOAT16: INT16, types.int64: INT64}


def _get_pointer(builder: IRBuilder, view: ViewFields, offset: Value) -> Value:
    """Return a pointer to the element `offset` elements after the view's first."""
    pointer_type = _STORAGE_TYPES[view.element_type].as_pointer()
    return builder.gep(builder.inttoptr(view.address, pointer_type), [offset])


def _get_row_address(builder: IRBuilder, view: ViewFields, index: Value) -> Value:
    pointer = _get_pointer(builder, view, builder.mul(index, view.strides[0]))
    return builder.ptrtoint(pointer, INT64)


def _select_row(builder: IRBuilder, view: ViewFields, index: Value) -> ViewFields:
    address = _get_row_address(builder, view, index)
    return ViewFields(view.element_type, address, view.shape[1:], view.strides[1:])


def _match_lanes(value: Value, scalar_type: ir.Type) -> ir.Type:
    """Return `scalar_type`, or a vector of it if `value` is a vector."""
    if isinstance(value.type, ir.VectorType):
        return ir.VectorType(scalar_type, LANE_COUNT)
    return scalar_type


def _convert_from_storage(builder: IRBuilder, view: ViewFields, value: Value) -> Value:
    """Extend a value from a bf16 view to fp32."""
    if view.element_type != _BFLOAT16:
        return value
    bits = builder.zext(value, _match_lanes(value, INT32))
    return builder.bitcast(builder.shl(bits, bits.type(16)), _match_lanes(value, FLOAT32))


def _convert_to_storage(builder: IRBuilder, view: ViewFields, value: Value) -> Value:
    """Round a value for a bf16 view: to nearest, with ties to even."""
    if view.element_type != _BFLOAT16:
        return value
    bits = builder.bitcast(value, _match_lanes(value, INT32))
    is_odd = builder.and_(builder.lshr(bits, bits.type(16)), bits.type(1))
    rounded = builder.add(builder.add(bits, bits.type(0x7FFF)), is_odd)
    return builder.trunc(builder.lshr(rounded, bits.type(16)), _match_lanes(value, INT16))


def _infer_item_type(view_type: ViewType, _index_type: Any) -> Any:
    if view_type.ndim > 1:
        return ViewType(view_type.element_type, view_type.ndim - 1)
    if view_type.element_type == _BFLOAT16:
        return types.float32
    return view_type.element_type


def _infer_same_view_type(view_type: ViewType, *_other_types: Any) -> ViewType:
    return view_type


@define_operation(ViewType, returns=types.int64, overloads=len)
def _get_length(_builder: IRBuilder, view: ViewFields) -> Value:
    return view.shape[0]


@define_operation(ViewType, returns=types.int64)
def get_width(_builder: IRBuilder, view: ViewFields) -> Value:
    """Return the size of the last dimension."""
    return view.shape[-1]


@define_operation(ViewType, types.Integer, returns=_infer_item_type, overloads=operator.getitem)
def _get_item(builder: IRBuilder, view: ViewFields, index: Value) -> Value:
    if len(view.shape) > 1:
        return _select_row(builder, view, index).pack(builder)
    pointer = _get_pointer(builder, view, builder.mul(index, view.strides[0]))
    return _convert_from_storage(builder, view, builder.load(pointer))


@define_operation(
    ViewType, types.Integer, types.Float, returns=types.none, overloads=operator.setitem
)
def _store_float(builder: IRBuilder, view: ViewFields, index: Value, value: Value) -> None:
    if value.type != FLOAT32:
        value = builder.fptrunc(value, FLOAT32)
    builder.store(_convert_to_storage(builder, view, value), _get_pointer(builder, view, index))


@define_operation(
    ViewType, types.Integer, types.Integer, returns=types.none, overloads=operator.setitem
)
def _store_integer(builder: IRBuilder, view: ViewFields, index: Value, value: Value) -> None:
    builder.store(value, _get_pointer(builder, view, index))


@define_operation(ViewType, types.Integer, types.Integer, returns=_infer_same_view_type)
def slice_columns(builder: IRBuilder, view: ViewFields, start: Value, count: Value) -> Value:
    """Return view[..., start : start + count]."""
    address = builder.ptrtoint(_get_pointer(builder, view, start), INT64)
    return view._replace(address=address, shape=[*view.shape[:-1], count]).pack(builder)


@define_operation(ViewType, types.Integer, types.Integer, returns=_infer_same_view_type)
def slice_rows(builder: IRBuilder, view: ViewFields, start: Value, count: Value) -> Value:
    """Return view[start : start + count]."""
    address = _get_row_address(builder, view, start)
    return view._replace(address=address, shape=[count, *view.shape[1:]]).pack(builder)


@define_operation(ViewType, returns=_infer_same_view_type)
def transpose(builder: IRBuilder, matrix: ViewFields) -> Value:
    """Return the transposed view. It supports reading single elements, but not blocks."""
    return matrix._replace(shape=matrix.shape[::-1], strides=matrix.strides[::-1]).pack(builder)


@define_operation(types.Integer, returns=BLOCK_ITERATOR)
def iterate_blocks(builder: IRBuilder, size: Value) -> Value:
    """Iterate over the blocks of a row with `size` elements."""
    return cgutils.alloca_once_value(builder, BlockFields(INT64(0), size).pack(builder))


@lower_builtin("iternext", BlockIteratorType)
@iternext_impl(RefType.UNTRACKED)
def _advance_block_iterator(
    _context: Any, builder: IRBuilder, _signature: Any, arguments: Any, result: Any
) -> None:
    (iterator,) = arguments
    packed_block = builder.load(iterator)
    block = unpack_block(builder, packed_block)
    result.set_valid(builder.icmp_signed(">", block.remaining, INT64(0)))
    result.yield_(packed_block)
    next_block = BlockFields(
        offset=builder.add(block.offset, INT64(LANE_COUNT)),
        remaining=builder.sub(block.remaining, INT64(LANE_COUNT)),
    )
    builder.store(next_block.pack(builder), iterator)


@define_operation(BlockType, types.Integer, returns=BLOCK, overloads=operator.add)
def _shift_block(builder: IRBuilder, block: BlockFields, count: Value) -> Value:
    return BlockFields(builder.add(block.offset, count), block.remaining).pack(builder)


@define_operation(types.Integer, types.Integer, returns=BLOCK)
def make_block(builder: IRBuilder, offset: Value, remaining: Value) -> Value:
    """Return the block at `offset` whose first `remaining` lanes are active."""
    return BlockFields(offset, remaining).pack(builder)


@define_operation(BlockType, returns=types.int64)
def get_offset(_builder: IRBuilder, block: BlockFields) -> Value:
    return block.offset


def _get_active_lanes(builder: IRBuilder, block: BlockFields) -> Value:
    """Return the mask of the lanes that lie before the row's end."""
    remaining = emit_broadcast(builder, builder.trunc(block.remaining, INT32))
    return builder.icmp_signed("<", LANE_INDICES, remaining)


class _BlockAccess:
    """What a load and a store of a block have in common."""

    def __init__(self, builder: IRBuilder, view: ViewFields, block: BlockFields) -> None:
        storage_type = _STORAGE_TYPES[view.element_type]
        self.vector_type = ir.VectorType(storage_type, LANE_COUNT)
        self.alignment = view.element_type.bitwidth // 8
        self.intrinsic_suffix = f"v{LANE_COUNT}{storage_type.intrinsic_name}.p0"
        element_pointer = _get_pointer(builder, view, block.offset)
        self.pointer = builder.bitcast(element_pointer, self.vector_type.as_pointer())
        self.is_full_block = builder.icmp_signed(">=", block.remaining, INT64(LANE_COUNT))


@define_operation(ViewType, BlockType, returns=VECTOR, overloads=operator.getitem)
def _load_block(builder: IRBuilder, view: ViewFields, block: BlockFields) -> Value:
    access = _BlockAccess(builder, view, block)
    result = cgutils.alloca_once(builder, access.vector_type)
    with builder.if_else(access.is_full_block, likely=True) as (if_full, if_partial):
        with if_full:
            builder.store(builder.load(access.pointer, align=access.alignment), result)
        with if_partial:
            loaded = call_intrinsic(
                builder,
                f"masked.load.{access.intrinsic_suffix}",
                access.vector_type,
                access.pointer,
                INT32(access.alignment),
                _get_active_lanes(builder, block),
                access.vector_type(None),
            )
            builder.store(loaded, result)
    return _convert_from_storage(builder, view, builder.load(result))


@define_operation(ViewType, BlockType, VectorType, returns=types.none, overloads=operator.setitem)
def _store_block(builder: IRBuilder, view: ViewFields, block: BlockFields, vector: Value) -> None:
    converted = _convert_to_storage(builder, view, vector)
    access = _BlockAccess(builder, view, block)
    with builder.if_else(access.is_full_block, likely=True) as (if_full, if_partial):
        with if_full:
            builder.store(converted, access.pointer, align=access.alignment)
        with if_partial:
            call_intrinsic(
                builder,
                f"masked.store.{access.intrinsic_suffix}",
                ir.VoidType(),
                converted,
                access.pointer,
                INT32(access.alignment),
                _get_active_lanes(builder, block),
            )


def _get_interleave_mask(first_lane: int) -> Value:
    """Return the shuffle mask that interleaves half of two vectors' lanes, from `first_lane`."""
    indices = []
    for lane in range(first_lane, first_lane + LANE_COUNT // 2):
        indices += [lane, LANE_COUNT + lane]
    return INT32_VECTOR(indices)


@define_operation(ViewType, BlockType, ViewType, returns=types.none)
def transpose_tile(
    builder: IRBuilder, source: ViewFields, block: BlockFields, output: ViewFields
) -> None:
    """Set output[:16, :16] = source[:16, block].T. A shorter `source` repeats its last row."""
    last_row = builder.sub(source.shape[0], INT64(1))
    vectors = []
    for row in map(INT64, range(LANE_COUNT)):
        clamped_row = builder.select(builder.icmp_signed("<", row, last_row), row, last_row)
        vectors.append(_load_block(builder, _select_row(builder, source, clamped_row), block))

    half = LANE_COUNT // 2
    for _ in range(4):  # log2(16) perfect shuffles transpose 16 vectors
        shuffled = []
        for upper, lower in zip(vectors[:half], vectors[half:], strict=True):
            shuffled.append(builder.shuffle_vector(upper, lower, _get_interleave_mask(0)))
            shuffled.append(builder.shuffle_vector(upper, lower, _get_interleave_mask(half)))
        vectors = shuffled

    first_block = BlockFields(INT64(0), INT64(LANE_COUNT))
    for index, vector in enumerate(vectors):
        _store_block(builder, _select_row(builder, output, INT64(index)), first_block, vector)


@define_operation(ViewType, types.Integer, returns=types.none)
def prefetch(builder: IRBuilder, row: ViewFields, index: Value) -> None:
    """Start loading row[index] into the cache. `index` may be out of bounds."""
    pointer = builder.bitcast(_get_pointer(builder, row, index), cgutils.voidptr_t)
    for_reading = INT32(0)
    highest_locality = INT32(3)
    data_cache = INT32(1)
    call_intrinsic(
        builder, "prefetch.p0", ir.VoidType(), pointer, for_reading, highest_locality, data_cache
    )


@define_operation(BlockType, VectorType, types.Number, returns=VECTOR)
def fill_inactive_lanes(
    builder: IRBuilder, block: BlockFields, vector: Value, fill_value: Value
) -> Value:
    """Return `vector`, with `fill_value` in the lanes past the row's end."""
    active_lanes = _get_active_lanes(builder, block)
    return builder.select(active_lanes, vector, emit_broadcast(builder, fill_value))
