"""Synthetic corpora, and equivalent training configs for OpenNMT-py and Eole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

type Config = dict[str, Any]

_TEST_LINE_COUNT = 1000


class SideShape(NamedTuple):
    vocabulary_size: int
    mean_length: int


class CorpusShape(NamedTuple):
    pair_count: int
    src: SideShape
    tgt: SideShape


@dataclass(frozen=True)
class Workload:
    corpus_name: str
    train_steps: int
    hidden_size: int
    model_options: Config
    training_options: Config
    ties_embeddings: bool = False
    eole_uses_amp: bool = False

    @property
    def is_transformer(self) -> bool:
        return "heads" in self.model_options


# The captions have the sizes of Multi30k, and the verses those of a Bible.
CORPUS_SHAPES = {
    "captions": CorpusShape(29_000, SideShape(9_700, 13), SideShape(9_700, 13)),
    "subwords": CorpusShape(29_000, SideShape(4_000, 13), SideShape(4_000, 14)),
    "verses": CorpusShape(28_500, SideShape(13_500, 29), SideShape(17_800, 24)),
    "chat": CorpusShape(40_000, SideShape(4_000, 7), SideShape(6_000, 9)),
    "news": CorpusShape(20_000, SideShape(50_000, 40), SideShape(50_000, 42)),
}
LARGE_VOCABULARY_SIDE = SideShape(50_000, 22)

_TRANSFORMER_TRAINING_OPTIONS = {
    "batch_type": "tokens",
    "batch_size": 4096,
    "normalization": "tokens",
    "decay_method": "noam",
    "learning_rate": 2,
    "warmup_steps": 2000,
    "label_smoothing": 0.1,
    "max_grad_norm": 0,
    "attention_dropout": [0.0],
}
WORKLOADS = {
    "small-lstm": Workload(
        corpus_name="subwords",
        train_steps=200,
        hidden_size=192,
        model_options={"layers": 1},
        training_options={
            "batch_type": "tokens",
            "batch_size": 2048,
            "normalization": "tokens",
            "label_smoothing": 0.1,
            "learning_rate": 0.001,
        },
        ties_embeddings=True,
    ),
    "tiny": Workload(
        corpus_name="captions",
        train_steps=60,
        hidden_size=128,
        model_options={"layers": 4, "heads": 4, "transformer_ff": 256},
        training_options=_TRANSFORMER_TRAINING_OPTIONS,
        ties_embeddings=True,
        eole_uses_amp=True,
    ),
    "lstm": Workload(
        corpus_name="verses",
        train_steps=40,
        hidden_size=512,
        model_options={"layers": 1},
        training_options={"batch_size": 64, "learning_rate": 0.001},
    ),
    "base": Workload(
        corpus_name="verses",
        train_steps=16,
        hidden_size=512,
        model_options={"layers": 6, "heads": 8, "transformer_ff": 2048},
        training_options=_TRANSFORMER_TRAINING_OPTIONS,
    ),
    "middle": Workload(
        corpus_name="chat",
        train_steps=40,
        hidden_size=256,
        model_options={"layers": 3, "heads": 4, "transformer_ff": 1024},
        training_options=_TRANSFORMER_TRAINING_OPTIONS | {"batch_size": 1500},
    ),
    "lstm-deep": Workload(
        corpus_name="chat",
        train_steps=60,
        hidden_size=320,
        model_options={"layers": 2},
        training_options={"batch_size": 128, "learning_rate": 0.001},
    ),
    "lstm-50k": Workload(
        corpus_name="news",
        train_steps=12,
        hidden_size=512,
        model_options={"layers": 1},
        training_options={"batch_size": 32, "learning_rate": 0.001},
    ),
}


def write_corpus(directory: Path, shape: CorpusShape) -> None:
    """Write Zipf-distributed words, in pairs whose source and target lengths are correlated."""
    generator = np.random.default_rng(1)
    pair_length_factors = generator.gamma(6, 1 / 6, shape.pair_count)
    directory.mkdir(parents=True)
    for side, side_shape in (("src", shape.src), ("tgt", shape.tgt)):
        vocabulary_size = side_shape.vocabulary_size
        words = np.array([f"w{rank}" for rank in range(vocabulary_size)], dtype=object)
        length_noise = generator.normal(1, 0.12, shape.pair_count)
        lengths = side_shape.mean_length * pair_length_factors * length_noise
        lengths = lengths.round().clip(min=1).astype(int)
        ranks = (vocabulary_size ** generator.random(lengths.sum())).astype(int) - 1
        sentences = np.split(words[ranks], lengths.cumsum()[:-1])
        lines = [" ".join(sentence) + "\n" for sentence in sentences]
        (directory / f"train.{side}").write_text("".join(lines))
        (directory / f"test.{side}").write_text("".join(lines[:_TEST_LINE_COUNT]))
        (directory / f"vocab.{side}").write_text("".join(f"{word}\t1\n" for word in words))


def _build_top_level_options(workload: Workload) -> Config:
    corpus = workload.corpus_name
    files = {"path_src": f"{corpus}/train.src", "path_tgt": f"{corpus}/train.tgt"}
    return {
        "data": {"train": files | {"weight": 1}},
        "src_vocab": f"{corpus}/vocab.src",
        "tgt_vocab": f"{corpus}/vocab.tgt",
        "src_vocab_size": 50_000,
        "tgt_vocab_size": 50_000,
        "share_vocab": workload.ties_embeddings,
        "seed": 1,
        "report_every": workload.train_steps // 4,
    }


def _build_training_options(workload: Workload) -> Config:
    return workload.training_options | {
        "optim": "adam",
        "dropout": [0.3],
        "train_steps": workload.train_steps,
        "num_workers": 0,
        "bucket_size": 28_000,
    }


def _build_model_options(workload: Workload) -> Config:
    options = workload.model_options | {
        "hidden_size": workload.hidden_size,
        "share_embeddings": workload.ties_embeddings,
        "share_decoder_embeddings": workload.ties_embeddings,
    }
    if workload.is_transformer:
        options["add_ffnbias"] = True
    return options


def build_opennmt_config(workload: Workload) -> Config:
    """Return the config that both OpenNMT-py and onmt_wr read."""
    config = _build_top_level_options(workload)
    config |= _build_training_options(workload)
    config |= _build_model_options(workload)
    config["word_vec_size"] = workload.hidden_size
    if workload.is_transformer:
        config |= {
            "encoder_type": "transformer",
            "decoder_type": "transformer",
            "position_encoding": True,
            "param_init": 0,
            "param_init_glorot": True,
        }
    else:
        config["encoder_type"] = "brnn"
    return config


def build_eole_lstm_options(hidden_size: int) -> Config:
    """With `architecture: rnn`, Eole would replace the bidirectional encoder by a plain one."""
    return {
        "architecture": "custom",
        "encoder": {"encoder_type": "brnn", "hidden_size": hidden_size},
        "decoder": {"decoder_type": "rnn", "hidden_size": hidden_size},
    }


def build_eole_config(workload: Workload) -> Config:
    training = _build_training_options(workload) | {
        "model_path": "out",
        "compute_dtype": "bf16",
        "use_amp": workload.eole_uses_amp,
        "self_attn_backend": "pytorch",
    }
    model = _build_model_options(workload)
    model["embeddings"] = {"word_vec_size": workload.hidden_size}
    if workload.is_transformer:
        training["param_init_method"] = "xavier_uniform"
        model["architecture"] = "transformer"
        model["embeddings"]["position_encoding_type"] = "SinusoidalInterleaved"
    else:
        model |= build_eole_lstm_options(workload.hidden_size)
    return _build_top_level_options(workload) | {"training": training, "model": model}


def read_config(path: Path) -> Config:
    return yaml.safe_load(path.read_text())


def write_config(path: Path, config: Config) -> None:
    path.write_text(yaml.safe_dump(config))


def write_workloads(directory: Path) -> None:
    """Write every corpus, and `NAME.yaml` and `eole/NAME.yaml` for every workload."""
    for name, shape in CORPUS_SHAPES.items():
        write_corpus(directory / name, shape)
    (directory / "eole").mkdir()
    for name, workload in WORKLOADS.items():
        write_config(directory / f"{name}.yaml", build_opennmt_config(workload))
        write_config(directory / "eole" / f"{name}.yaml", build_eole_config(workload))


def get_test_source_path(config_path: Path) -> Path:
    """Return the test file beside the config's source vocabulary."""
    return Path(read_config(config_path)["src_vocab"]).with_name("test.src")
