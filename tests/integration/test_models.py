"""The fast path, compared with OpenNMT-py's own modules."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
import toy
from onmt.utils.loss import LossCompute
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from onmt_wr.datasets.packing import Batch, Example, get_padding_ids
from onmt_wr.kernels import cross_entropy, matmul
from onmt_wr.training.objective import Objective


class ModelCase(NamedTuple):
    network_name: str
    settings: dict


TIED = {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True}
MODELS = {
    "transformer": ModelCase("Transformer", toy.TRANSFORMER | {"layers": 2, "add_ffnbias": True}),
    "transformer, tied": ModelCase("Transformer", toy.TRANSFORMER | TIED | {"add_qkvbias": True}),
    "transformer, gelu": ModelCase(
        "Transformer", toy.TRANSFORMER | {"pos_ffn_activation_fn": "gelu"}
    ),
    "transformer, gated": ModelCase(
        "Transformer", toy.TRANSFORMER | {"pos_ffn_activation_fn": "silu"}
    ),
    "transformer, frozen": ModelCase("Transformer", toy.TRANSFORMER | {"freeze_encoder": True}),
    "transformer, wide": ModelCase("Transformer", toy.TRANSFORMER | {"transformer_ff": 2048}),
    "lstm": ModelCase("AttentionalLSTM", toy.LSTM),
    "lstm, deep and tied": ModelCase("AttentionalLSTM", toy.LSTM | TIED | {"layers": 3}),
    "lstm, one-way": ModelCase("AttentionalLSTM", {"layers": 2, "global_attention": "dot"}),
    "lstm, frozen": ModelCase("AttentionalLSTM", toy.LSTM | {"freeze_decoder": True}),
    "gru": ModelCase("OpenNMTModules", toy.LSTM | {"rnn_type": "GRU"}),
    "relative positions": ModelCase(
        "OpenNMTModules",
        toy.TRANSFORMER | {"position_encoding": False, "max_relative_positions": 4},
    ),
}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]

PAD_ID = 1
BOS_ID = 2
EOS_ID = 3
FIRST_WORD_ID = 4


def get_device_settings(device):
    return {"gpu_ranks": [0]} if device == "cuda" else {}


def generate_examples(vocabs, seed, length_limit):
    """Return 1 to 13 examples of random tokens. Each has fewer than `length_limit` words."""
    generator = np.random.default_rng(seed)

    def generate_sentence(side):
        length = generator.integers(1, length_limit)
        return generator.integers(FIRST_WORD_ID, len(vocabs[side]), length)

    examples = []
    for _ in range(generator.integers(1, 14)):
        src = generate_sentence("src")
        tgt = np.array([BOS_ID, *generate_sentence("tgt"), EOS_ID])
        examples.append(Example(src, tgt, -1))
    return examples


def pack_batch(trainer, examples):
    return Batch.from_examples(examples, get_padding_ids(trainer.vocabs), trainer.device)


def compute_gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {
        name: parameter.grad.clone()
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    }


def pad_sentences(sentences, device):
    """Return token ids in OpenNMT-py's layout, [sentences, max length, 1]."""
    tensors = [torch.tensor(np.int64(sentence)) for sentence in sentences]
    return pad_sequence(tensors, batch_first=True, padding_value=PAD_ID)[..., None].to(device)


def pad_examples(examples, device):
    """Return the arguments of an OpenNMT-py model: source, target and source lengths."""
    src = pad_sentences([example.src for example in examples], device)
    tgt = pad_sentences([example.tgt for example in examples], device)
    return src, tgt, torch.tensor([len(example.src) for example in examples], device=device)


def compute_opennmt_loss(trainer, examples):
    """Return the loss and the statistics that OpenNMT-py's own modules compute."""
    src, tgt, lengths = pad_examples(examples, trainer.device)
    compute_loss = LossCompute.from_opts(trainer.model_opt, trainer.model, trainer.vocabs["tgt"])
    return compute_loss({"tgt": tgt, "srclen": lengths}, *trainer.model(src, tgt, lengths))


def assert_matches_opennmt(trainer, example_batches):
    for parameter in trainer.model.parameters():  # so that no bias is 0 and no norm weight is 1
        parameter.data += 0.1 * torch.randn_like(parameter)
    for examples in example_batches:
        expected_loss, expected_statistics = compute_opennmt_loss(trainer, examples)
        loss, statistics = trainer.objective(pack_batch(trainer, examples))
        torch.testing.assert_close(loss, expected_loss, rtol=1e-5, atol=0)
        assert statistics["correct"] == expected_statistics.n_correct
        assert statistics["tgt_tokens"] == expected_statistics.n_words
        torch.testing.assert_close(
            compute_gradients(trainer.model, loss),
            compute_gradients(trainer.model, expected_loss),
            rtol=1e-3,
            atol=2e-4,
        )


def disable_native_matmul(monkeypatch):
    """Use torch's matrix products, as a processor without AVX-512 does."""
    monkeypatch.setattr(matmul, "_get_native_dtypes", set)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_loss_and_gradients_match_opennmt(tmp_path, monkeypatch, name, device):
    monkeypatch.setattr(cross_entropy, "CHUNK_ROWS", 32)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    case = MODELS[name]
    trainer = toy.create_trainer(
        tmp_path, case.settings, dropout=[0.0], label_smoothing=0.1, **get_device_settings(device)
    )
    assert type(trainer.objective.network).__name__ == case.network_name
    example_batches = [
        generate_examples(trainer.vocabs, seed, length_limit)
        for seed, length_limit in enumerate([3, 12, 20, 40])
    ]
    assert_matches_opennmt(trainer, example_batches)


@pytest.mark.parametrize("name", ["transformer, wide", "lstm"])
def test_torch_matmul_fallback_matches_opennmt(tmp_path, monkeypatch, name):
    disable_native_matmul(monkeypatch)
    trainer = toy.create_trainer(tmp_path, MODELS[name].settings, dropout=[0.0])
    assert_matches_opennmt(trainer, [generate_examples(trainer.vocabs, seed=1, length_limit=6)])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings", [toy.TRANSFORMER | {"add_ffnbias": True}, toy.LSTM], ids=["transformer", "lstm"]
)
@pytest.mark.slow
def test_bf16_gradients_are_close_to_fp32(tmp_path, settings, device):
    trainer = toy.create_trainer(
        tmp_path, settings, dropout=[0.0], batch_size=400, **get_device_settings(device)
    )
    batch = pack_batch(trainer, next(trainer.stream))

    def compute_gradients_in(dtype):
        network = type(trainer.objective.network)(trainer.model, dtype)
        loss, _ = Objective(network, 0.1)(batch)
        return compute_gradients(trainer.model, loss)

    bf16_gradients = compute_gradients_in(torch.bfloat16)
    for name, expected in compute_gradients_in(torch.float32).items():
        assert (bf16_gradients[name] - expected).norm() < 0.06 * expected.norm(), name


@pytest.mark.parametrize(
    "settings",
    [toy.TRANSFORMER | {"attention_dropout": [0.2]}, toy.LSTM],
    ids=["transformer", "lstm"],
)
def test_loss_distribution_under_dropout_matches_opennmt(tmp_path, settings):
    """The masks differ, so compare the mean and standard deviation of the loss."""
    trainer = toy.create_trainer(tmp_path, settings | {"layers": 2}, dropout=[0.3])
    for step in range(1, 41):  # an untrained model's loss hardly depends on dropout
        trainer.train_step(step)
    # Each copy of the example gets its own masks, so one batch gives many samples of the loss.
    sample_count = 1000
    example = max(next(trainer.stream), key=lambda example: len(example.tgt))
    examples = [example] * sample_count
    labels = torch.tensor(np.int64(example.tgt[1:])).repeat(sample_count)

    def compute_sentence_losses(decoder_output):
        logits = trainer.model.generator(decoder_output[: len(labels)])
        token_losses = functional.cross_entropy(logits, labels, reduction="none")
        return token_losses.view(sample_count, -1).sum(1)

    torch.manual_seed(0)
    with torch.no_grad():
        _, decoder_output = trainer.objective.network.forward_unperturbed(
            pack_batch(trainer, examples)
        )
        actual = compute_sentence_losses(decoder_output)
        decoder_output, _ = trainer.model(*pad_examples(examples, trainer.device))
        expected = compute_sentence_losses(decoder_output.flatten(0, 1))
    standard_error = expected.std() * (2 / sample_count) ** 0.5
    assert abs(actual.mean() - expected.mean()) < 4 * standard_error
    assert actual.std() == pytest.approx(expected.std().item(), rel=0.25)


@pytest.mark.parametrize(
    "settings",
    [toy.TRANSFORMER | {"attention_dropout": [0.4]}, toy.LSTM | {"layers": 2}],
    ids=["transformer", "lstm"],
)
def test_gradient_under_dropout_matches_finite_difference(tmp_path, settings):
    trainer = toy.create_trainer(
        tmp_path, settings, dropout=[0.4], add_ffnbias=True, param_init=0.4
    )
    batch = pack_batch(trainer, next(trainer.stream))
    step_size = 0.01

    def compute_loss():
        torch.manual_seed(3)  # the same masks in every call
        return trainer.objective(batch)[0]

    for name, gradient in compute_gradients(trainer.model, compute_loss()).items():
        gradient_norm = gradient.norm().item()
        if gradient_norm <= 1:  # the difference would be mostly rounding error
            continue
        parameter = trainer.model.get_parameter(name)
        displacement = step_size * gradient / gradient_norm
        parameter.data += displacement
        upper_loss = compute_loss()
        parameter.data -= 2 * displacement
        lower_loss = compute_loss()
        parameter.data += displacement
        slope = (upper_loss - lower_loss).item() / (2 * step_size)
        assert slope == pytest.approx(gradient_norm, rel=0.05), name


@pytest.mark.parametrize("model_dtype", ["fp32", "auto"])
@pytest.mark.parametrize(
    "settings", [toy.TRANSFORMER | {"transformer_ff": 256}, toy.LSTM], ids=["transformer", "lstm"]
)
def test_no_matmul_uses_the_onednn_reference_kernel(
    tmp_path, capfd, monkeypatch, settings, model_dtype
):
    disable_native_matmul(monkeypatch)
    trainer = toy.create_trainer(
        tmp_path, settings, hidden_size=256, word_vec_size=256, model_dtype=model_dtype
    )
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        trainer.train_step(1)
    assert ",ref:" not in capfd.readouterr().out
