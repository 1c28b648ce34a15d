"""Matrix multiplication for AVX-512, with a weight that is packed once. See ../matmul.py.

A packed matrix has the shape [panels, words, 64 columns]. A word has 32 bits: one fp32 element
of the inner dimension, or two consecutive bf16 elements. The output is computed in tiles of
6 rows by one panel. Tuples hold a tile's vectors, unrolled, so that they stay in registers.
"""

from onmt_wr.kernels.native.constants import LANE_COUNT, PANEL_WIDTH
from onmt_wr.kernels.native.language import Vector, View, kernel
from onmt_wr.kernels.native.primitives import get_thread_range
from onmt_wr.kernels.native.vectors import multiply_add, pack_bf16_pairs
from onmt_wr.kernels.native.views import (
    get_offset,
    get_width,
    iterate_blocks,
    make_block,
    prefetch,
    slice_columns,
    slice_rows,
)

_TILE_ROWS = 6  # a tile's 24 vectors of sums fit in the registers
_TILES_PER_GROUP = 32  # a group's inputs stay in the cache while all panels are processed
_WORDS_PER_PASS = 384  # a long inner dimension is split, so that its part stays in the cache too
_WORDS_PER_WRITE = 8  # packed together, so that the writes are long and contiguous

type PanelRow = tuple[Vector, ...]  # the 4 vectors of one row
type Tile = tuple[PanelRow, ...]  # 6 rows


@kernel
def pack_column_major(thread_id: int, thread_count: int, words: View, packed: View) -> None:
    """Pack a matrix that is stored as [columns, words]."""
    for panel in get_thread_range(thread_id, thread_count, len(packed)):
        for word in range(get_width(words)):
            for panel_column in range(PANEL_WIDTH):
                column = min(panel * PANEL_WIDTH + panel_column, len(words) - 1)
                packed[panel][word][panel_column] = words[column][word]


@kernel
def pack_row_major(thread_id: int, thread_count: int, matrix: View, packed: View) -> None:
    """Pack a matrix that is stored as [inner dimension, columns]."""
    is_bf16 = len(matrix) > len(packed[0])
    words = get_thread_range(thread_id, thread_count, len(packed[0]))
    for first_word in range(words.start, words.stop, _WORDS_PER_WRITE):
        for panel in range(len(packed)):
            for word in range(first_word, min(first_word + _WORDS_PER_WRITE, words.stop)):
                for block in iterate_blocks(PANEL_WIDTH):
                    column = panel * PANEL_WIDTH + get_offset(block)
                    source_block = make_block(column, get_width(matrix) - column)
                    if is_bf16:
                        vector = pack_bf16_pairs(
                            matrix[2 * word][source_block], matrix[2 * word + 1][source_block]
                        )
                    else:
                        vector = matrix[word][source_block]
                    packed[panel][word][block] = vector


@kernel
def _load_panel_row(row: View, start: int, remaining: int) -> PanelRow:
    """Load row[start : start + 64]. Elements after the first `remaining` read as zero."""
    return (
        row[make_block(start, remaining)],
        row[make_block(start + LANE_COUNT, remaining - LANE_COUNT)],
        row[make_block(start + 2 * LANE_COUNT, remaining - 2 * LANE_COUNT)],
        row[make_block(start + 3 * LANE_COUNT, remaining - 3 * LANE_COUNT)],
    )


@kernel
def _multiply_add_panel_row(sums: PanelRow, row: View, word: int, weights: PanelRow) -> PanelRow:
    return (
        multiply_add(sums[0], row, word, weights[0]),
        multiply_add(sums[1], row, word, weights[1]),
        multiply_add(sums[2], row, word, weights[2]),
        multiply_add(sums[3], row, word, weights[3]),
    )


@kernel
def _store_panel_row(sums: PanelRow, row: View, start: int) -> None:
    remaining = len(row) - start
    row[make_block(start, remaining)] = sums[0]
    row[make_block(start + LANE_COUNT, remaining - LANE_COUNT)] = sums[1]
    row[make_block(start + 2 * LANE_COUNT, remaining - 2 * LANE_COUNT)] = sums[2]
    row[make_block(start + 3 * LANE_COUNT, remaining - 3 * LANE_COUNT)] = sums[3]


@kernel
def _compute_tile(
    initial_sums: Tile, inputs: tuple[View, ...], word_stride: int, panel: View, next_weights: View
) -> Tile:
    """Return initial_sums + inputs @ panel. The words of an input row are `word_stride` apart.

    For each word, one cache line of `next_weights` is prefetched.
    """
    sums_0, sums_1, sums_2, sums_3, sums_4, sums_5 = initial_sums
    for word in range(len(panel)):
        weights = _load_panel_row(panel[word], 0, PANEL_WIDTH)
        input_word = word * word_stride
        prefetch(next_weights, word * LANE_COUNT)
        sums_0 = _multiply_add_panel_row(sums_0, inputs[0], input_word, weights)
        sums_1 = _multiply_add_panel_row(sums_1, inputs[1], input_word, weights)
        sums_2 = _multiply_add_panel_row(sums_2, inputs[2], input_word, weights)
        sums_3 = _multiply_add_panel_row(sums_3, inputs[3], input_word, weights)
        sums_4 = _multiply_add_panel_row(sums_4, inputs[4], input_word, weights)
        sums_5 = _multiply_add_panel_row(sums_5, inputs[5], input_word, weights)
    return sums_0, sums_1, sums_2, sums_3, sums_4, sums_5


@kernel
def _get_tile_rows(first_row: int, row_count: int) -> tuple[int, ...]:
    """Return a tile's row indices. A tile that passes the end repeats the last row."""
    last_row = row_count - 1
    return (
        first_row,
        min(first_row + 1, last_row),
        min(first_row + 2, last_row),
        min(first_row + 3, last_row),
        min(first_row + 4, last_row),
        min(first_row + 5, last_row),
    )


@kernel
def _store_tile(sums: Tile, output: View, rows: tuple[int, ...], first_column: int) -> None:
    _store_panel_row(sums[0], output[rows[0]], first_column)
    _store_panel_row(sums[1], output[rows[1]], first_column)
    _store_panel_row(sums[2], output[rows[2]], first_column)
    _store_panel_row(sums[3], output[rows[3]], first_column)
    _store_panel_row(sums[4], output[rows[4]], first_column)
    _store_panel_row(sums[5], output[rows[5]], first_column)


@kernel
def _prefetch_tile(output: View, rows: tuple[int, ...], first_column: int) -> None:
    for row in range(rows[0], rows[5] + 1):
        for column in range(first_column, first_column + PANEL_WIDTH, LANE_COUNT):
            prefetch(output[row], column)


@kernel
def _get_prefetch_start(next_panel: View, tile: int) -> View:
    """Return the start of one quarter of `next_panel`: four consecutive tiles prefetch it all."""
    return next_panel[tile % 4 * len(next_panel) // 4]


@kernel
def multiply_packed(
    thread_id: int, thread_count: int, output: View, inputs: View, packed: View, bias: View
) -> None:
    """Set output = inputs @ packed + bias."""
    tile_count = (len(output) + _TILE_ROWS - 1) // _TILE_ROWS
    # With enough rows, a thread takes the same rows as in the other kernels, which are therefore
    # in its cache. Otherwise the threads split the panels.
    split_by_rows = tile_count >= 8 * thread_count
    if split_by_rows:
        tiles = get_thread_range(thread_id, thread_count, tile_count)
    else:
        tiles = range(tile_count)

    for first_tile in range(tiles.start, tiles.stop, _TILES_PER_GROUP):
        group_size = min(_TILES_PER_GROUP, tiles.stop - first_tile)
        task_count = group_size * len(packed)
        if split_by_rows:
            tasks = range(task_count)
        else:
            tasks = get_thread_range(thread_id, thread_count, task_count)
        for task in tasks:
            panel_index = task // group_size
            first_column = panel_index * PANEL_WIDTH
            rows = _get_tile_rows((first_tile + task % group_size) * _TILE_ROWS, len(output))
            input_rows = (
                inputs[rows[0]],
                inputs[rows[1]],
                inputs[rows[2]],
                inputs[rows[3]],
                inputs[rows[4]],
                inputs[rows[5]],
            )
            bias_row = _load_panel_row(bias, first_column, len(bias) - first_column)
            _prefetch_tile(output, rows, first_column)
            panel = packed[panel_index]
            next_weights = _get_prefetch_start(packed[panel_index + 1], task)
            initial_sums = (bias_row, bias_row, bias_row, bias_row, bias_row, bias_row)
            sums = _compute_tile(initial_sums, input_rows, 1, panel, next_weights)
            _store_tile(sums, output, rows, first_column)


@kernel
def _get_packed_column(packed: View, first_word: int, column: int) -> View:
    """Return a view that starts at `first_word` of a packed matrix's `column`."""
    panel_row = packed[column // PANEL_WIDTH][first_word]
    elements_per_word = get_width(packed) // PANEL_WIDTH
    return slice_columns(panel_row, column % PANEL_WIDTH * elements_per_word, 1)


@kernel
def multiply_transposed(
    thread_id: int, thread_count: int, output: View, left: View, right: View, accumulate: int
) -> None:
    """Set output = left.T @ right, or add the product to `output` if `accumulate` is true.

    Both matrices are packed. `left` is viewed in its original dtype, and `right` as words.
    """
    tile_count = (len(output) + _TILE_ROWS - 1) // _TILE_ROWS
    tiles = get_thread_range(thread_id, thread_count, tile_count)
    word_count = len(right[0])
    for first_tile in range(tiles.start, tiles.stop, _TILES_PER_GROUP):
        for first_word in range(0, word_count, _WORDS_PER_PASS):
            for panel_index in range(len(right)):
                pass_length = min(_WORDS_PER_PASS, word_count - first_word)
                panel = slice_rows(right[panel_index], first_word, pass_length)
                first_column = panel_index * PANEL_WIDTH
                # Loading no columns of `output` starts the sums at zero.
                has_partial_sums = accumulate != 0 or first_word != 0
                loaded_columns = get_width(output) - first_column if has_partial_sums else 0
                for tile in range(first_tile, min(first_tile + _TILES_PER_GROUP, tiles.stop)):
                    rows = _get_tile_rows(tile * _TILE_ROWS, len(output))
                    input_rows = (
                        _get_packed_column(left, first_word, rows[0]),
                        _get_packed_column(left, first_word, rows[1]),
                        _get_packed_column(left, first_word, rows[2]),
                        _get_packed_column(left, first_word, rows[3]),
                        _get_packed_column(left, first_word, rows[4]),
                        _get_packed_column(left, first_word, rows[5]),
                    )
                    initial_sums = (
                        _load_panel_row(output[rows[0]], first_column, loaded_columns),
                        _load_panel_row(output[rows[1]], first_column, loaded_columns),
                        _load_panel_row(output[rows[2]], first_column, loaded_columns),
                        _load_panel_row(output[rows[3]], first_column, loaded_columns),
                        _load_panel_row(output[rows[4]], first_column, loaded_columns),
                        _load_panel_row(output[rows[5]], first_column, loaded_columns),
                    )
                    next_rows = _get_tile_rows(rows[0] + _TILE_ROWS, len(output))
                    _prefetch_tile(output, next_rows, first_column)
                    next_panel = slice_rows(right[panel_index + 1], first_word, len(panel))
                    next_weights = _get_prefetch_start(next_panel, tile)
                    sums = _compute_tile(initial_sums, input_rows, PANEL_WIDTH, panel, next_weights)
                    _store_tile(sums, output, rows, first_column)
