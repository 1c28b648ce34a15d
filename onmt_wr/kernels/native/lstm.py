"""One time step of an LSTM layer, and of attention over the source.

../lstm.py documents the arguments and their shapes.
"""

from onmt_wr.kernels.native.language import Block, Vector, View, kernel
from onmt_wr.kernels.native.primitives import (
    apply_softmax,
    apply_softmax_backward,
    get_thread_range,
    multiply_matrices,
    sigmoid,
    tanh,
)
from onmt_wr.kernels.native.vectors import broadcast, reduce_sum
from onmt_wr.kernels.native.views import (
    get_width,
    iterate_blocks,
    slice_columns,
    slice_rows,
    transpose,
)


@kernel
def _activate_gates(gates: View, bias: View, block: Block, width: int) -> tuple[Vector, ...]:
    """Return one block of the input, forget, cell and output gates."""
    forget_block = block + width
    cell_block = block + 2 * width
    output_block = block + 3 * width
    return (
        sigmoid(gates[block] + bias[block]),
        sigmoid(gates[forget_block] + bias[forget_block]),
        tanh(gates[cell_block] + bias[cell_block]),
        sigmoid(gates[output_block] + bias[output_block]),
    )


@kernel
def _update_row(gates: View, bias: View, previous_cell: View, cell: View, hidden: View) -> None:
    width = len(cell)
    for block in iterate_blocks(width):
        input_gate, forget_gate, cell_gate, output_gate = _activate_gates(gates, bias, block, width)
        cell_values = forget_gate * previous_cell[block] + input_gate * cell_gate
        cell[block] = cell_values
        hidden[block] = output_gate * tanh(cell_values)


@kernel
def cell_forward(
    thread_id: int,
    thread_count: int,
    gates: View,
    bias: View,
    previous_cell: View,
    cell: View,
    hidden: View,
) -> None:
    for row in get_thread_range(thread_id, thread_count, len(gates)):
        _update_row(gates[row], bias, previous_cell[row], cell[row], hidden[row])


@kernel
def indexed_cell_forward(
    thread_id: int,
    thread_count: int,
    hidden: View,
    cell: View,
    input_gates: View,
    input_rows: View,
    recurrent_gates: View,
    recurrent_rows: View,
) -> None:
    for row in get_thread_range(thread_id, thread_count, len(hidden)):
        input_part = input_gates[input_rows[row]]
        recurrent_part = recurrent_gates[recurrent_rows[row]]
        _update_row(input_part, recurrent_part, cell[row], cell[row], hidden[row])


@kernel
def cell_backward(
    thread_id: int,
    thread_count: int,
    gates: View,
    bias: View,
    previous_cell: View,
    cell: View,
    grad_hidden: View,
    grad_recurrent: View,
    grad_cell: View,
    grad_previous_cell: View,
    grad_gates: View,
) -> None:
    width = get_width(cell)
    for row in get_thread_range(thread_id, thread_count, len(gates)):
        grad_row = grad_gates[row]
        for block in iterate_blocks(width):
            input_gate, forget_gate, cell_gate, output_gate = _activate_gates(
                gates[row], bias, block, width
            )
            tanh_cell = tanh(cell[row][block])
            grad_output = grad_hidden[row][block]
            if row < len(grad_recurrent):
                grad_output += grad_recurrent[row][block]
            grad_state = grad_cell[row][block] + (
                grad_output * output_gate * (1 - tanh_cell * tanh_cell)
            )
            grad_row[block] = grad_state * cell_gate * input_gate * (1 - input_gate)
            grad_row[block + width] = (
                grad_state * previous_cell[row][block] * forget_gate * (1 - forget_gate)
            )
            grad_row[block + 2 * width] = grad_state * input_gate * (1 - cell_gate * cell_gate)
            grad_row[block + 3 * width] = grad_output * tanh_cell * output_gate * (1 - output_gate)
            grad_previous_cell[row][block] += grad_state * forget_gate


@kernel
def _compute_scores(query: View, keys: View, scores: View) -> None:
    """Set scores = keys @ query, for two keys at a time."""
    for position in range(0, len(scores), 2):
        next_position = min(position + 1, len(scores) - 1)
        sums = broadcast(0)
        next_sums = broadcast(0)
        for block in iterate_blocks(len(query)):
            sums += query[block] * keys[position][block]
            next_sums += query[block] * keys[next_position][block]
        scores[position] = reduce_sum(sums)
        scores[next_position] = reduce_sum(next_sums)


@kernel
def _compute_weighted_sum(weights: View, values: View, output: View) -> None:
    """Set output = weights @ values. `values` is read in memory order, two rows at a time."""
    for block in iterate_blocks(get_width(values)):
        if len(weights) % 2:
            output[block] = weights[0] * values[0][block]
        else:
            output[block] = broadcast(0)
    for row in range(len(weights) % 2, len(weights), 2):
        weight = weights[row]
        next_weight = weights[row + 1]
        for block in iterate_blocks(get_width(values)):
            output[block] += weight * values[row][block] + next_weight * values[row + 1][block]


@kernel
def attention_forward(
    thread_id: int,
    thread_count: int,
    activations: View,
    queries: View,
    keys_values: View,
    source_lengths: View,
    beam_size: int,
    weights: View,
    dropout_mask: View,
    output: View,
    scratch: View,
) -> None:
    width = get_width(activations)
    context = scratch[thread_id]
    for row in get_thread_range(thread_id, thread_count, len(activations)):
        sentence = row // beam_size
        source = keys_values[sentence]
        row_weights = slice_columns(weights[row], 0, source_lengths[sentence])
        _compute_scores(queries[row], slice_columns(source, 0, width), row_weights)
        apply_softmax(row_weights)
        _compute_weighted_sum(row_weights, slice_columns(source, width, width), context)
        for block in iterate_blocks(width):
            values = tanh(activations[row][block] + context[block])
            activations[row][block] = values
            if dropout_mask is not None:
                values *= dropout_mask[row][block]
            output[row][block] = values


@kernel
def attention_backward(
    thread_id: int,
    thread_count: int,
    activations: View,
    keys_values: View,
    source_lengths: View,
    weights: View,
    dropout_mask: View,
    grad_output: View,
    grad_recurrent: View,
    grad_context: View,
    grad_scores: View,
    grad_queries: View,
    scratch: View,
) -> None:
    width = get_width(activations)
    for row in get_thread_range(thread_id, thread_count, len(activations)):
        for block in iterate_blocks(width):
            gradient = grad_output[row][block]
            tanh_output = activations[row][block]
            if row < len(grad_recurrent):
                gradient += grad_recurrent[row][block]
            if dropout_mask is not None:
                gradient *= dropout_mask[row][block]
            grad_context[row][block] = gradient * (1 - tanh_output * tanh_output)

        row_grad_scores = slice_columns(grad_scores[row], 0, source_lengths[row])
        values = slice_columns(keys_values[row], width, width)
        _compute_scores(grad_context[row], values, row_grad_scores)
        apply_softmax_backward(slice_columns(weights[row], 0, source_lengths[row]), row_grad_scores)
        keys = slice_columns(keys_values[row], 0, width)
        _compute_weighted_sum(row_grad_scores, keys, scratch[thread_id])
        for block in iterate_blocks(width):
            grad_queries[row][block] = scratch[thread_id][block]


@kernel
def sum_outer_products(
    thread_id: int,
    thread_count: int,
    output: View,
    factors: View,
    values: View,
    batch_sizes: View,
    scratch: View,
) -> None:
    """Gather each sentence's rows from all time steps into `scratch`, and multiply them."""
    sentence_factors = scratch[thread_id][0]
    sentence_values = scratch[thread_id][1]
    for sentence in get_thread_range(thread_id, thread_count, len(output)):
        step = 0
        row = sentence
        while step < len(batch_sizes) and sentence < batch_sizes[step]:
            for block in iterate_blocks(get_width(factors)):
                sentence_factors[step][block] = factors[row][block]
            for block in iterate_blocks(get_width(values)):
                sentence_values[step][block] = values[row][block]
            row += batch_sizes[step]
            step += 1
        multiply_matrices(
            transpose(sentence_factors), slice_rows(sentence_values, 0, step), 1.0, output[sentence]
        )
