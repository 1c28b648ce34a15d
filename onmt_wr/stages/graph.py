"""The typed stages of a run, and their dependency graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from onmt_wr.config.frozen import Settings, thaw
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.errors import UserError, raise_if_errors

DEFAULT_TRAINING_SHARE = 1.0
DEFAULT_TRANSLATION_SHARE = 0.1
DEFAULT_MAX_LINES = 1_000_000


@dataclass(frozen=True)
class TrainStage:
    name: str
    overrides: Settings  # options of onmt_train that replace the run's; None unsets one
    time_share: float = DEFAULT_TRAINING_SHARE

    @property
    def is_plain(self) -> bool:
        """Whether this is the run without stages, which writes to the run's own files."""
        return not self.overrides

    @property
    def parent(self) -> str | None:
        """The stage or checkpoint that this stage fine-tunes."""
        parent = self.overrides.get("train_from")
        return str(parent) if parent else None

    @property
    def corpora(self) -> list[CorpusSpec]:
        """The stage's entries of `data`, not yet scanned."""
        data = self.overrides.get("data") or {}
        return [CorpusSpec(name, entry or {}) for name, entry in data.items()]

    @property
    def model_inputs(self) -> list[str]:
        return [self.parent] if self.parent else []

    @property
    def corpus_inputs(self) -> list[str]:
        """The stages whose synthetic corpora this stage trains on."""
        return [str(corpus.entry["stage"]) for corpus in self.corpora if "stage" in corpus.entry]

    def to_config(self) -> dict[str, Any]:
        return thaw(self.overrides) | {"time_share": self.time_share}

    def describe(self) -> str:
        names = [corpus.name for corpus in self.corpora if not corpus.is_dev]
        replaces_corpus = "corpus" in self.overrides and self.overrides["corpus"] is None
        if not (replaces_corpus and names):
            names.insert(0, "the primary corpus")
        description = f"train on {', '.join(names)}"
        if self.parent:
            description += f", starting from {self.parent}"
        return description


class TranslationInput(NamedTuple):
    source_path: str  # the text to translate
    kept_path: str  # the aligned text that each translation is paired with; may be the source


@dataclass(frozen=True)
class TranslateStage:
    name: str
    inputs: tuple[TranslationInput, ...]
    source_language: str
    target_language: str
    kept_language: str
    models: tuple[str, ...]  # stages and checkpoints, or one external engine
    reverse_model: str | None = None
    max_lines: int = DEFAULT_MAX_LINES
    recombination_factor: int = 0  # if set, this many generated lines replace each input line
    time_share: float = DEFAULT_TRANSLATION_SHARE

    @property
    def model_inputs(self) -> list[str]:
        if self.reverse_model:
            return [*self.models, self.reverse_model]
        return list(self.models)

    @property
    def corpus_inputs(self) -> list[str]:
        return []

    def to_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {
            "translate": [item.source_path for item in self.inputs],
            "from": self.source_language,
            "to": self.target_language,
            "model": list(self.models),
            "lines": self.max_lines,
            "time_share": self.time_share,
        }
        if self.kept_language != self.source_language:
            config["translate"] = [list(item) for item in self.inputs]
            config["keep"] = self.kept_language
        if self.reverse_model:
            config["reverse_model"] = self.reverse_model
        if self.recombination_factor:
            config["recombine"] = self.recombination_factor
        return config

    def describe(self) -> str:
        text = " and ".join(item.source_path for item in self.inputs)
        if self.recombination_factor:
            text = f"lines recombined from {text}"
        return f"translate {text} into {self.target_language}, with {' and '.join(self.models)}"


Stage = TrainStage | TranslateStage


class StageGraph:
    """Stages in an order of execution. Construction raises UserError for an invalid reference."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages_by_name = {stage.name: stage for stage in stages}
        errors: list[str] = []
        for stage in stages:
            errors.extend(f"stage {stage.name}: {error}" for error in self._find_errors(stage))
        raise_if_errors(errors)
        if not any(isinstance(stage, TrainStage) for stage in stages):
            raise UserError("`stages` has no stage that trains")
        self.stages = _sort_topologically(stages)

    def __getitem__(self, name: str) -> Stage:
        return self._stages_by_name[name]

    @property
    def has_plain_stage(self) -> bool:
        return any(is_plain_stage(stage) for stage in self.stages)

    @property
    def is_single_training(self) -> bool:
        """Whether the graph is only the run without stages."""
        return len(self.stages) == 1 and self.has_plain_stage

    def get_lineage(self, name: str) -> list[TrainStage]:
        """Return the training stage `name` after the stages that it descends from."""
        stage = self[name]
        assert isinstance(stage, TrainStage)
        if stage.parent in self._stages_by_name:
            return [*self.get_lineage(stage.parent), stage]
        return [stage]

    def to_config(self) -> dict[str, Any]:
        """Return the value of the option `stages` that describes this graph."""
        return {stage.name: stage.to_config() for stage in self.stages}

    def _find_errors(self, stage: Stage) -> Iterator[str]:
        file_paths = [name for name in stage.model_inputs if name not in self._stages_by_name]
        if isinstance(stage, TranslateStage):
            engine_names = [name for name in file_paths if not is_checkpoint_path(name)]
            yield from _find_translation_errors(stage, engine_names)
            file_paths = [name for name in file_paths if name not in engine_names]
            for item in stage.inputs:
                file_paths.extend(path for path in item if path)
        for name in stage.corpus_inputs:
            if not isinstance(self._stages_by_name.get(name), TranslateStage):
                yield f"{name} is not a stage that translates"
        for name in stage.model_inputs:
            if isinstance(self._stages_by_name.get(name), TranslateStage):
                yield f"{name} is not a stage that trains"
        for path in file_paths:
            if not Path(path).is_file():
                yield f"{path} is not a file"


def is_plain_stage(stage: Stage) -> bool:
    return isinstance(stage, TrainStage) and stage.is_plain


def is_checkpoint_path(model_name: str) -> bool:
    """Distinguish a checkpoint from the name of an external engine."""
    return model_name.endswith(".pt")


def _find_translation_errors(stage: TranslateStage, engine_names: list[str]) -> Iterator[str]:
    if engine_names and len(stage.model_inputs) > 1:
        yield (
            f"{engine_names[0]} is neither a stage nor a checkpoint, "
            "so it cannot be combined with other models"
        )
    if stage.target_language == stage.kept_language:
        yield f"`to` is {stage.target_language}, and must differ from the language that is kept"
    if not all(item.kept_path for item in stage.inputs):
        yield "`keep` needs a corpus directory, or a list of two files"


def _sort_topologically(stages: Sequence[Stage]) -> list[Stage]:
    """Keep the given order as far as the dependencies allow.

    A plain stage comes first, since it writes the run's `model_best.pt` while it trains.
    """
    ordered = [stage for stage in stages if is_plain_stage(stage)]
    pending = {stage.name: stage for stage in stages if not is_plain_stage(stage)}
    while pending:
        for stage in pending.values():
            if pending.keys().isdisjoint([*stage.model_inputs, *stage.corpus_inputs]):
                ordered.append(pending.pop(stage.name))
                break
        else:
            raise UserError(f"dependency cycle in stages: {', '.join(pending)}")
    return ordered
