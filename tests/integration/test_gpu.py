"""The GPU code paths: on a simulated device, and with `make gpu` on a real one."""

# Importing a fixture and naming it as a parameter looks like a redefinition.
# ruff: noqa: F811

import contextlib
import logging

import pytest
import torch
import toy
from simulated_gpu import gpu, simulated_gpu  # noqa: F401
from test_models import MODELS, assert_matches_opennmt, compute_gradients, generate_examples

from onmt_wr.datasets.packing import get_padding_ids
from onmt_wr.errors import UserError
from onmt_wr.regularize.strategies import Strategy
from onmt_wr.training import cuda_graphs
from onmt_wr.training.cuda_graphs import CapturedObjective

pytestmark = pytest.mark.filterwarnings("ignore:`torch.cuda.amp:FutureWarning")

TRANSFORMER = toy.TRANSFORMER | {"add_ffnbias": True}
LSTM = toy.LSTM
FAST_PATH_MODELS = [name for name, case in MODELS.items() if case.network_name != "OpenNMTModules"]


def create_gpu_trainer(directory, model_settings=toy.TRANSFORMER, **overrides):
    return toy.create_trainer(directory, model_settings, gpu_ranks=[0], **overrides)


def flatten_weights(trainer):
    return torch.nn.utils.parameters_to_vector(trainer.model.parameters()).detach()


def train_on_same_batch(trainer, steps):
    """Run `steps` on the stream's next batch, and return each step's statistics."""
    stream_state = trainer.stream.state_dict()
    statistics = []
    for step in steps:
        trainer.stream.load_state_dict(stream_state)
        statistics.append(trainer.train_step(step))
    return statistics


@contextlib.contextmanager
def forbid_synchronization(simulation):
    if simulation is None:
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
    else:
        simulation.counts.clear()
        yield
        assert simulation.counts["synchronizations"] == 0
        assert simulation.counts["pageable_uploads"] == 0


@pytest.mark.parametrize("name", ["transformer, tied", "lstm, deep and tied"])
def test_torch_implementations_match_opennmt(tmp_path, simulated_gpu, name):
    settings = MODELS[name].settings
    trainer = create_gpu_trainer(tmp_path, settings, dropout=[0.0], label_smoothing=0.1)
    assert_matches_opennmt(trainer, [generate_examples(trainer.vocabs, seed=0, length_limit=6)])


@pytest.mark.parametrize(
    ("settings", "strategy"),
    [(TRANSFORMER, "wr_ssr"), (LSTM, "wr_sum")],
    ids=["transformer", "lstm"],
)
def test_graph_replay_on_new_batches_matches_eager_pass(tmp_path, gpu, settings, strategy):
    # Every word is selected and has one neighbour, so the random draws have no effect.
    trainer = create_gpu_trainer(
        tmp_path,
        settings,
        dropout=[0.0],
        consistency=1.5,
        train_transforms=[strategy],
        wr_src_prob=1,
        wr_tgt_prob=1,
        wr_ssr_k=1,
    )
    captured = CapturedObjective(trainer.objective, get_padding_ids(trainer.vocabs))
    is_simulated = gpu is not None
    seeds = [0, 2] if is_simulated else range(8)
    for seed in seeds:
        trainer.regularizer.prepare_strategies(100 * seed + 1)
        examples = generate_examples(trainer.vocabs, seed, length_limit=8)
        examples = [example._replace(strategy_index=0) for example in examples]
        loss, expected_statistics = trainer.objective(trainer.train_step.pack_batch(examples))
        expected_gradients = compute_gradients(trainer.model, loss * (seed + 1))
        del loss  # a live autograd graph from the default stream would break the capture
        trainer.optimizer.zero_grad()

        for loss_scale in (1.0, float(seed)):  # two accumulated batches, as with accum_count
            statistics = captured.backward(examples, torch.tensor(loss_scale, device="cuda"))
        torch.testing.assert_close(statistics, expected_statistics, rtol=1e-4, atol=1e-4)
        gradients = {name: parameter.grad for name, parameter in trainer.model.named_parameters()}
        torch.testing.assert_close(gradients, expected_gradients, rtol=1e-3, atol=1e-3)
        trainer.optimizer.step()
    assert len(captured.graphs) <= (1 if is_simulated else 2)


def test_one_graph_follows_the_dropout_schedule(tmp_path, gpu):
    trainer = create_gpu_trainer(
        tmp_path,
        LSTM,
        dropout=[0.0, 0.5],
        dropout_steps=[0, 2],
        attention_dropout=[0.0, 0.0],
        optim="sgd",
        learning_rate=1e-30,
        cuda_graphs=True,
    )
    losses = [float(statistics["nll"]) for statistics in train_on_same_batch(trainer, range(1, 5))]
    assert losses[0] == losses[1]
    assert len(set(losses)) == 3
    assert len(trainer.train_step.captured_objective.graphs) == 1


def test_default_graphs_fall_back_to_eager_when_out_of_memory(tmp_path, gpu, caplog):
    def raise_out_of_memory(_batch):
        raise torch.cuda.OutOfMemoryError

    settings = LSTM | {"dropout": [0.0], "optim": "sgd", "batch_size": 8}
    eager_trainer = create_gpu_trainer(tmp_path / "eager", settings, cuda_graphs=False)
    fallback_trainer = create_gpu_trainer(tmp_path / "fallback", settings)
    fallback_trainer.train_step.captured_objective.capture_graph = raise_out_of_memory
    with caplog.at_level(logging.WARNING, "onmt"):
        train_on_same_batch(eager_trainer, [1, 2])
        train_on_same_batch(fallback_trainer, [1, 2])
    assert caplog.text.count("continuing without cuda_graphs") == 1
    assert "halves" not in caplog.text
    torch.testing.assert_close(flatten_weights(fallback_trainer), flatten_weights(eager_trainer))


def test_user_strategy_prevents_graph_capture(tmp_path):
    class UserStrategy(Strategy):
        pass

    objective = toy.create_trainer(tmp_path, train_transforms=["wr_snp"]).objective
    objective.regularizer.strategies.append(UserStrategy())
    assert cuda_graphs.find_unmet_capture_requirement(objective, 1) == "the built-in strategies"


@pytest.mark.parametrize(
    ("settings", "model_dtype", "optim", "use_graphs"),
    [
        pytest.param(LSTM, "fp16", "muon", False, id="lstm-fp16"),
        pytest.param(TRANSFORMER, "fp16", "adam", False, id="transformer-fp16"),
        pytest.param(LSTM, "bf16", "muon", True, id="lstm-bf16-graphs"),
    ],
)
def test_steps_reduce_loss_and_resample_without_synchronizing(
    tmp_path, gpu, settings, model_dtype, optim, use_graphs
):
    trainer = create_gpu_trainer(
        tmp_path,
        settings,
        train_transforms=["wr_snp"],
        model_dtype=model_dtype,
        optim=optim,
        cuda_graphs=use_graphs,
        batch_size=16,
    )
    if trainer.optimizer.scaler:
        trainer.optimizer.scaler = torch.amp.GradScaler("cuda", init_scale=2.0**6)
    statistics = train_on_same_batch(trainer, [1])
    with forbid_synchronization(gpu):
        statistics += train_on_same_batch(trainer, range(2, 5))
    assert statistics[-1]["nll"] < statistics[0]["nll"]
    assert len({int(step_statistics["tgt_chosen"]) for step_statistics in statistics}) > 1


def test_lstm_launches_few_kernels_per_time_step(tmp_path, simulated_gpu):
    trainer = create_gpu_trainer(tmp_path, LSTM, model_dtype="bf16", cuda_graphs=False)

    def count_launches(length):
        examples = [
            example._replace(src=example.src[:1].repeat(length), tgt=example.tgt[:1].repeat(length))
            for example in next(trainer.stream)[:4]
        ]
        simulated_gpu.counts.clear()
        loss, _ = trainer.objective(trainer.train_step.pack_batch(examples))
        loss.backward()
        trainer.optimizer.zero_grad()
        return simulated_gpu.counts["launches"]

    short_launch_count = count_launches(length=2)
    long_launch_count = count_launches(length=4)
    assert (long_launch_count - short_launch_count) / 2 <= 60  # for the encoder and the decoder


@pytest.mark.parametrize("optim", ["adam", "muon"])
def test_fp16_overflow_skips_the_update(tmp_path, gpu, optim):
    trainer = create_gpu_trainer(tmp_path, optim=optim, model_dtype="fp16", batch_size=8)
    trainer.optimizer.scaler = torch.amp.GradScaler("cuda", init_scale=2.0**7)
    finite_statistics = trainer.train_step(1)

    output_bias = trainer.model.generator.bias.data
    output_bias[5] += 1e5  # too large for fp16
    weights_before = flatten_weights(trainer)
    overflow_statistics = trainer.train_step(2)
    assert torch.equal(flatten_weights(trainer), weights_before)
    torch.testing.assert_close(
        overflow_statistics["nll"] / overflow_statistics["tgt_tokens"],
        finite_statistics["nll"] / finite_statistics["tgt_tokens"],
    )

    # At scale 1, a lower scale cannot help, so the overflow is reported in order to end the run.
    trainer.optimizer.scaler.update(1.0)
    assert not trainer.train_step(3)["nll"].isfinite()

    output_bias[5] = 0
    trainer.train_step(4)
    weights_after = flatten_weights(trainer)
    assert weights_after.isfinite().all()
    assert (weights_after != weights_before).float().mean() > 0.8


def test_fp16_preserves_gradient_of_rare_tokens(tmp_path, gpu):
    trainer = create_gpu_trainer(tmp_path, dropout=[0.0], model_dtype="fp16")
    trainer.model.generator.bias.data[0] = -20  # a probability that fp16 rounds to zero
    batch = trainer.train_step.pack_batch(next(trainer.stream)[:2])
    batch.loss_scale = torch.tensor(2.0**10, device="cuda")
    loss, _ = trainer.objective(batch)
    gradients = compute_gradients(trainer.model, loss * batch.loss_scale)
    assert 0 < gradients["generator.bias"][0] < 1e-3


def test_bf16_gru_runs_without_autocast(tmp_path, simulated_gpu):
    trainer = create_gpu_trainer(tmp_path, LSTM, rnn_type="GRU", model_dtype="bf16")
    autocast_flags = set()
    trainer.model.decoder.rnn.register_forward_hook(
        lambda *_: autocast_flags.add(torch.is_autocast_enabled("cuda"))
    )
    trainer.objective(trainer.train_step.pack_batch(next(trainer.stream)[:2]))
    assert autocast_flags == {False}


def test_model_trains_resumes_and_translates(tmp_path, gpu):
    settings = LSTM | {
        "optim": "muon",
        "model_dtype": "auto",
        "auto_gpu": True,
        "batch_size": 8,
        "valid_metrics": ["BLEU"],
        "valid_batch_size": 64,
        "valid_beam_size": 1,
    }
    toy.write_corpus(tmp_path / "corpus", train_pair_count=20)
    for language in ("id", "zh"):
        dev_path = tmp_path / f"corpus/dev.{language}"
        toy.write_lines(dev_path, toy.read_lines(dev_path)[:2])
    toy.run_train(tmp_path, settings, train_steps=1)
    run_directory = toy.run_train(tmp_path, settings, train_steps=2)
    assert [record["step"] for record in toy.read_metrics(run_directory, "train")] == [1, 2]

    checkpoint = run_directory / "model_step_2.pt"
    sources = ["saya makan", "guru"]
    flags = ["-max_length", 3, "-beam_size", 2]
    cpu_translations = toy.run_translate(checkpoint, sources, tmp_path, *flags)
    gpu_translations = toy.run_translate(checkpoint, sources, tmp_path, *flags, "-gpu", 0)
    assert gpu_translations == cpu_translations


@pytest.mark.gpu
@pytest.mark.parametrize("name", FAST_PATH_MODELS)
def test_training_with_graphs_matches_eager_training(tmp_path, name):
    settings = MODELS[name].settings | {
        "gpu_ranks": [0],
        "dropout": [0.0],
        "optim": "sgd",
        "accum_count": [2],
        "average_decay": 0.1,
        "valid_steps": 2,
    }
    eager_directory = toy.run_train(tmp_path / "eager", settings, cuda_graphs=False)
    graph_directory = toy.run_train(tmp_path / "graphs", settings, cuda_graphs=True)
    torch.testing.assert_close(
        toy.load_weights(graph_directory / "model_best.pt"),
        toy.load_weights(eager_directory / "model_best.pt"),
        rtol=1e-3,
        atol=1e-4,
    )


def assert_gpu_is_rejected(directory, caplog, expected_advice):
    """`auto_gpu` must warn and use the CPU, and `gpu_ranks` must fail."""
    with caplog.at_level(logging.WARNING, "onmt"):
        assert toy.create_trainer(directory, auto_gpu=True).device.type == "cpu"
    assert expected_advice in caplog.text
    with pytest.raises(UserError, match=expected_advice):
        create_gpu_trainer(directory)


def test_outdated_driver_is_reported(tmp_path, simulated_gpu, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_gpu_is_rejected(tmp_path, caplog, "Update the driver")


def test_unsupported_gpu_architecture_is_reported(tmp_path, simulated_gpu, monkeypatch, caplog):
    def raise_missing_kernel(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    monkeypatch.setattr(simulated_gpu, "check_gpu_operation", raise_missing_kernel)
    assert_gpu_is_rejected(tmp_path, caplog, "Install a torch for CUDA 12.6")
