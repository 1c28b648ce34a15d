"""The resolved, immutable configuration of a training run. `resolve.py` builds it."""

from collections.abc import Sequence
from dataclasses import dataclass

from onmt_wr.config import schema, support
from onmt_wr.config.corpora import CorpusConfig
from onmt_wr.config.frozen import Settings
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.runs.run_spec import RunSpec
from onmt_wr.runs.start_mode import RunStart


@dataclass(frozen=True)
class DataPlan:
    """The part of the configuration that learning subword models and vocabularies needs."""

    spec: RunSpec
    settings: Settings  # every option, resolved
    corpus_specs: tuple[CorpusSpec, ...]  # including replayed corpora and those of weight 0
    corpora: tuple[CorpusConfig, ...]  # the training corpora
    dev_sets: tuple[CorpusConfig, ...]
    cache_dir: str
    vocabulary: schema.VocabularyConfig
    learns_subwords: bool

    @property
    def has_corrections(self) -> bool:
        """Whether the run fine-tunes on corrections, which it must reproduce."""
        return any(corpus.spec.is_reviewed for corpus in self.corpora)

    @property
    def directory(self) -> RunDirectory:
        return RunDirectory(self.vocabulary.save_model)


@dataclass(frozen=True)
class RunConfig(DataPlan):
    start: RunStart
    is_transfer: bool  # fine-tuning on another language pair
    tensorboard_directory: str
    initialization: schema.StartConfig
    batches: schema.BatchConfig
    regularization: schema.RegularizationConfig
    optimizer: schema.OptimizerConfig
    validation: schema.ValidationConfig
    checkpoints: schema.CheckpointConfig
    log: schema.LogConfig
    report: schema.ReportConfig
    devices: schema.DeviceConfig

    @property
    def opennmt_loop_reasons(self) -> list[str]:
        return find_opennmt_loop_reasons(self.settings, self.corpus_specs)


def find_opennmt_loop_reasons(settings: Settings, corpora: Sequence[CorpusSpec]) -> list[str]:
    """Return the settings that only OpenNMT-py's training loop implements."""
    reasons = support.find_unsupported_options(settings, support.NATIVE_LOOP)
    if any(
        "docify" in corpus.entry.get("transforms", settings["transforms"]) for corpus in corpora
    ):
        reasons.append("transforms: docify")
    if not reasons and any(not corpus.files for corpus in corpora):
        reasons.append("a corpus with only one side")
    return reasons
