"""The native kernels, compared with their torch implementations."""

import functools
import logging
import sys

import pytest
import torch
from simulated_gpu import CUDA_ONLY_OPERATORS
from torch.nn import functional

from onmt_wr.kernels import attention, cross_entropy, dropout, lstm, lstm_loops, matmul, norm, topk
from onmt_wr.kernels.contention import ContentionMonitor
from onmt_wr.kernels.native import launch

# The first is narrower than one vector. The second uses threads and ends in a partial block.
SHAPES = [(5, 7), (300, 70)]


@pytest.fixture(autouse=True)
def use_three_threads():
    torch.manual_seed(0)
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(1)


def select_implementation(monkeypatch, module, native):
    monkeypatch.setattr(module, "is_native", lambda _tensor: native)


def compute_outputs_and_gradients(function, inputs):
    """The gradients are those of a randomly weighted sum of the outputs."""
    leaves = [tensor.clone().requires_grad_() for tensor in inputs]
    torch.manual_seed(1)
    outputs = function(*leaves)
    loss = sum((output * torch.randn(output.shape)).sum() for output in outputs)
    return outputs, torch.autograd.grad(loss, leaves)


def assert_native_matches_torch(monkeypatch, module, function, inputs):
    select_implementation(monkeypatch, module, native=True)
    actual = compute_outputs_and_gradients(function, inputs)
    select_implementation(monkeypatch, module, native=False)
    expected = compute_outputs_and_gradients(function, inputs)
    torch.testing.assert_close(actual, expected, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize(("row_count", "width"), SHAPES)
def test_add_and_normalize_matches_torch(monkeypatch, row_count, width):
    layer = torch.nn.LayerNorm(width)
    del layer.weight, layer.bias  # so that plain tensors can be assigned

    def run_layer(residual, values, update_bias, norm_weight, norm_bias):
        layer.weight = norm_weight
        layer.bias = norm_bias
        update = norm.ResidualUpdate(values, update_bias, dropout_rate=0.3)
        return norm.add_and_normalize(residual, update, layer)

    matrices = torch.randn(2, row_count, width) + 3
    vectors = torch.randn(3, width)
    assert_native_matches_torch(monkeypatch, norm, run_layer, [*matrices, *vectors])


@pytest.mark.parametrize(("row_count", "width"), SHAPES)
def test_fused_relu_dropout_matches_separate_operations(row_count, width):
    values = torch.randn(row_count, width)
    bias = torch.randn(width)
    torch.manual_seed(1)
    expected = dropout.apply_dropout((values + bias).relu(), 0.3)
    torch.manual_seed(1)
    torch.testing.assert_close(dropout.apply_relu_dropout_(values, bias, 0.3), expected)


def test_fused_relu_gradients_match_known_values():
    values = torch.tensor([[1.0, -2.0], [-0.5, 3.0]], requires_grad=True)
    bias = torch.tensor([1.0, -1.0], requires_grad=True)
    output = dropout.apply_relu_dropout_(values.clone(), bias, 0.0)
    (output * torch.tensor([2.0, 5.0])).sum().backward()
    assert output.tolist() == [[2, 0], [0.5, 2]]
    assert values.grad.tolist() == [[2, 0], [2, 5]]
    assert bias.grad.tolist() == [4, 5]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rate", [0.001, 0.1, 0.3, 0.9])
def test_dropout_masks_have_the_rate_and_are_uncorrelated(dtype, rate):
    torch.set_num_threads(1)
    template = torch.empty(999, 1001, dtype=dtype)
    mask = dropout.sample_dropout_mask(template, rate).flatten()
    next_mask = dropout.sample_dropout_mask(template, rate).flatten()
    assert mask.max().item() == pytest.approx(1 / (1 - rate), rel=4e-3)
    assert ((mask == 0) | (mask == mask.max())).all()

    is_dropped = (mask == 0).float()
    assert is_dropped.mean() == pytest.approx(rate, abs=4e-3 * (rate * (1 - rate)) ** 0.5)
    samples = [is_dropped, (next_mask == 0).float(), is_dropped.roll(1), is_dropped.roll(4)]
    correlations = torch.corrcoef(torch.stack(samples))[0, 1:]
    assert correlations.abs().max() < 0.005


def test_dropout_mask_is_independent_of_thread_count():
    def sample_mask(thread_count):
        torch.set_num_threads(thread_count)
        torch.manual_seed(0)
        return dropout.sample_dropout_mask(torch.empty(300, 70), 0.5)

    assert torch.equal(sample_mask(thread_count=3), sample_mask(thread_count=1))


@pytest.mark.parametrize(("row_count", "vocab_size"), SHAPES)
def test_cross_entropy_matches_torch(monkeypatch, row_count, vocab_size):
    layer = torch.nn.Linear(8, vocab_size)
    del layer.weight, layer.bias  # so that plain tensors can be assigned
    labels = torch.randint(vocab_size, (row_count,))
    token_mask = torch.rand(row_count) < 0.8

    def compute_losses(states, weight, bias):
        layer.weight = weight
        layer.bias = bias
        return list(
            cross_entropy.compute_output_loss(
                states, layer.weight, layer.bias, labels, token_mask, smoothing=0.1
            )
        )

    inputs = [3 * torch.randn(1, row_count, 8), torch.randn(vocab_size, 8), torch.randn(vocab_size)]
    assert_native_matches_torch(monkeypatch, cross_entropy, compute_losses, inputs)


def test_cross_entropy_allocates_logits_for_one_chunk_only(monkeypatch):
    torch.set_num_threads(1)
    chunk_rows = 128
    vocab_size = 3000
    monkeypatch.setattr(cross_entropy, "CHUNK_ROWS", chunk_rows)
    layer = torch.nn.Linear(32, vocab_size)
    states = torch.randn(1, 4 * chunk_rows, 32, requires_grad=True)
    labels = torch.randint(vocab_size, (4 * chunk_rows,))
    with torch.profiler.profile(profile_memory=True) as profile:
        cross_entropy.compute_output_loss(
            states, layer.weight, layer.bias, labels, labels >= 0, 0.1
        ).total.backward()
    largest_allocation = max(event.self_cpu_memory_usage for event in profile.events())
    chunk_bytes = chunk_rows * vocab_size * states.element_size()
    assert 0 < largest_allocation <= 1.1 * chunk_bytes  # a packed copy is padded to whole panels


@pytest.mark.parametrize(("sentence_count", "width"), [(3, 6), (130, 70)])
def test_decoder_loop_matches_torch(monkeypatch, sentence_count, width):
    for name, function in CUDA_ONLY_OPERATORS.items():
        monkeypatch.setattr(torch.ops.aten, name, function)
    max_length = 19
    batch_sizes = [sentence_count, sentence_count - 1, 1]
    lengths = torch.randint(1, max_length + 1, (sentence_count,))
    padding_bias = torch.where(torch.arange(max_length) < lengths[:, None, None], 0, -torch.inf)

    def run_decoder(embeddings, keys_values, output_weight, *layer_tensors):
        outputs = lstm_loops.run_decoder(
            embeddings,
            batch_sizes,
            [lstm_loops.LayerTensors(*layer_tensors)],
            lstm.AttentionMemory(keys_values, lengths, padding_bias),
            output_weight,
            layer_dropout=0.0,
            output_dropout=0.3,
        )
        return [outputs]

    shapes = {
        "embeddings": (sum(batch_sizes), width),
        "keys_values": (sentence_count, max_length, 2 * width),
        "output_weight": (width, width),
        "weight": (4 * width, 3 * width),
        "bias": (4 * width,),
        "initial_hidden": (sentence_count, width),
        "initial_cell": (sentence_count, width),
    }
    inputs = [0.3 * torch.randn(shape) for shape in shapes.values()]
    assert_native_matches_torch(monkeypatch, lstm, run_decoder, inputs)


@pytest.mark.parametrize("causal", [False, True])
def test_packed_attention_matches_torch_on_each_sentence(causal):
    lengths = [1, 16, 17, 40, 3, 33]
    head_count = 5
    head_size = 21
    padding_rows = 2
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    layout = attention.PackedLayout(offsets, sum(lengths), max(lengths))
    packed = torch.randn(sum(lengths) + padding_rows, 3 * head_count * head_size).requires_grad_()

    heads = packed[:-padding_rows].unflatten(1, (3, head_count, head_size)).permute(1, 2, 0, 3)
    contexts = [
        functional.scaled_dot_product_attention(queries, keys, values, is_causal=causal)
        for queries, keys, values in heads.split(lengths, dim=2)
    ]
    expected = torch.cat(contexts, 1).transpose(0, 1).flatten(1)
    expected = functional.pad(expected, (0, 0, 0, padding_rows))
    actual = attention.compute_packed_attention([packed], layout, layout, head_count, causal, 0)
    torch.testing.assert_close(actual, expected)

    grad_output = torch.randn_like(actual)
    torch.testing.assert_close(
        torch.autograd.grad(actual, packed, grad_output),
        torch.autograd.grad(expected, packed, grad_output),
    )


@pytest.mark.parametrize(("row_count", "head_size"), SHAPES)
def test_indexed_attention_matches_torch(monkeypatch, row_count, head_size):
    head_count = 3
    key_indices = torch.randint(50, (row_count, 20))
    key_indices[torch.arange(20) > torch.randint(20, (row_count, 1))] = -1
    queries = torch.randn(row_count, head_count * head_size)
    keys_values = torch.randn(50, 2 * head_count * head_size)
    actual = attention.compute_indexed_attention(queries, keys_values, key_indices, head_count)
    select_implementation(monkeypatch, attention, native=False)
    expected = attention.compute_indexed_attention(queries, keys_values, key_indices, head_count)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(("vocab_size", "k"), [(7, 7), (1000, 9), (1000, 40)])
def test_topk_log_probs_match_log_softmax(monkeypatch, vocab_size, k, native):
    states = torch.randn(20, 8)
    weight = torch.randn(vocab_size, 8)
    bias = torch.randn(vocab_size) - 30
    logits = states @ weight.T + bias
    expected = tuple(logits.log_softmax(1).topk(k))
    select_implementation(monkeypatch, topk, native)
    torch.testing.assert_close(
        topk.compute_topk_log_probs(logits, states, weight, bias, k), expected
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("row_count", "output_size", "input_size"),
    [(2, 1, 2), (7, 70, 33), (60, 200, 64), (1000, 200, 66)],
)
def test_matrix_products_of_small_integers_are_exact(dtype, row_count, output_size, input_size):
    inputs = torch.randint(-1, 2, (row_count, input_size)).float()
    weight = torch.randint(-1, 2, (output_size, input_size)).float()
    grad_output = torch.randint(-1, 2, (row_count, output_size)).float()
    bias = torch.arange(output_size) % 5.0

    column_major_weight = weight.T.contiguous().T
    for stored_weight in (weight, column_major_weight):
        output = matmul.compute_linear(inputs.to(dtype), stored_weight.to(dtype), bias)
        assert torch.equal(output.float(), inputs @ weight.T + bias)

    gradient = matmul.compute_weight_gradient(grad_output.to(dtype), inputs.to(dtype))
    gradient = matmul.compute_weight_gradient(grad_output.to(dtype), inputs.to(dtype), gradient)
    assert torch.equal(gradient.float(), 2 * grad_output.T @ inputs)


def test_bf16_rounding_matches_torch():
    values = torch.randn(50, 70).bfloat16()
    bias = torch.randn(70).bfloat16()
    expected = (values + bias).relu()
    assert torch.equal(dropout.apply_relu_dropout_(values, bias.float(), 0.0), expected)


def test_cross_entropy_propagates_nan():
    states = torch.randn(1, 32, 8)
    states[0, 3, 2] = torch.nan
    labels = torch.zeros(32, dtype=torch.int64)
    loss = cross_entropy.compute_output_loss(
        states, torch.randn(40, 8), torch.zeros(40), labels, labels == 0, 0
    )
    assert loss.nll.isnan()


def test_lstm_cell_propagates_nan():
    gates = torch.full((1, 8), torch.nan)
    cell = torch.zeros(1, 2)
    hidden = torch.zeros(1, 2)
    lstm.run_cell(lstm.CellStep(gates, torch.zeros(8), cell, cell), hidden)
    assert hidden.isnan().all()


def count_rows_per_thread():
    """Run a kernel on 300 rows, and return the number of rows that each thread processed."""
    ones = torch.ones(300, 100)
    grad_bias = launch.allocate_per_thread(100)
    launch.run_kernel("dropout.relu_backward", ones, ones, 1.0, grad_bias)
    assert (grad_bias == grad_bias[:, :1]).all()
    return grad_bias[:, 0].tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="torch may lack OpenMP on other platforms")
def test_kernels_run_in_the_torch_thread_pool():
    assert count_rows_per_thread() == [100, 100, 100]


def test_kernel_on_one_core_keeps_the_partition_of_the_threads(monkeypatch):
    monkeypatch.setattr(ContentionMonitor, "adapt_team", lambda *_: True)
    assert count_rows_per_thread() == [100, 100, 100]


def test_missing_openmp_warns_once_and_uses_one_thread(monkeypatch, caplog):
    count_rows_per_thread()  # loads the kernel while ctypes is unpatched
    monkeypatch.setattr(launch, "find_openmp", functools.cache(launch.find_openmp.__wrapped__))
    monkeypatch.setattr(launch.ctypes, "CDLL", lambda _path: object())
    caplog.clear()
    with caplog.at_level(logging.WARNING, "onmt"):
        assert count_rows_per_thread() == [300, 0, 0]
        assert count_rows_per_thread() == [300, 0, 0]
    assert caplog.text.count("1 thread instead of 3") == 1
