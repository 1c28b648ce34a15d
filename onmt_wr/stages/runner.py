"""Execution of a stage graph. Each stage is stored under a hash of its inputs, and runs once."""

import logging
import math
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from onmt_wr import progress
from onmt_wr.config.corpus_scanning import CorpusScanner
from onmt_wr.config.frozen import Settings, thaw
from onmt_wr.config.parsing import request
from onmt_wr.corpora.cached_translation import TranslationEngine
from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.errors import UserError
from onmt_wr.files import compute_digest, copy_atomically, write_lines
from onmt_wr.runs.fingerprint import compute_fingerprint
from onmt_wr.runs.legacy_keys import find_legacy_stage_key
from onmt_wr.runs.placement import choose_run_directory
from onmt_wr.runs.resolve import resolve_run_config
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.runs.run_spec import RunSpec, compute_weights_digest, parse_run_spec
from onmt_wr.stages import engines, synthesis
from onmt_wr.stages.allocation import TimeAllocator, compute_share, convert_to_minutes
from onmt_wr.stages.binding import bind_stage_settings
from onmt_wr.stages.corpora import PrimaryCorpora, check_corpora_for_stages
from onmt_wr.stages.graph import Stage, StageGraph, TrainStage, TranslateStage, is_checkpoint_path
from onmt_wr.stages.publishing import ModelPublisher
from onmt_wr.stages.results import RunSummary, StageResult
from onmt_wr.stages.scoring import DevScorer, choose_criterion
from onmt_wr.text.lines import compute_text_digest
from onmt_wr.training.early_stopping import compute_rank_key
from onmt_wr.training.run import TrainingResult, train_model
from onmt_wr.training.schedule import TrainingBudget

logger = logging.getLogger("onmt")
_MAX_BATCH_LINES_UNDER_BUDGET = 512


class StageRunner:
    """Runs the stages of one run, and selects its best model.

    A run of a single training leaves no stage directory, unless `record_single_training` is called.
    """

    def __init__(
        self, spec: RunSpec, scanner: CorpusScanner, start_time: float | None = None
    ) -> None:
        """`spec` is the run without the options that determine its stages.

        `time_budget` counts from `start_time`, a value of `time.monotonic`, or else from now.
        """
        self.spec = spec
        self.scanner = scanner
        self.directory = choose_run_directory(spec)
        self.cache_directory = Path(spec.settings.get("cache_dir") or self.directory.path / "cache")
        self.allocator = TimeAllocator(spec.settings, start_time or time.monotonic())
        self.criterion = choose_criterion(spec.settings)
        self.publisher = ModelPublisher(self.directory, self.criterion)
        self.results: dict[str, StageResult] = {}
        self.plain_result: TrainingResult | None = None
        self.graph: StageGraph

    @cached_property
    def primary(self) -> PrimaryCorpora:
        return PrimaryCorpora.from_spec(self.spec)

    @cached_property
    def _held_out_lines(self) -> list[str]:
        return self.primary.read_held_out_lines(self.spec.settings.get("test_files", ()))

    @cached_property
    def _held_out_keys(self) -> set[str]:
        return set(map(compute_overlap_key, self._held_out_lines))

    @cached_property
    def _translation_settings(self) -> dict[str, Any]:
        settings = self.spec.settings
        allows_gpu = settings.get("auto_gpu") or settings.get("gpu_ranks")
        gpu = engines.find_usable_gpu() if allows_gpu else -1
        return {"gpu": gpu, "user_modules": settings.get("user_modules")}

    @property
    def best_stage_name(self) -> str | None:
        """The best candidate on dev so far or, without a dev set, the last one."""
        names = [name for name, result in self.results.items() if result.is_candidate]
        if not names:
            return None
        if not self.primary.dev_sets:
            return names[-1]
        return max(
            names, key=lambda name: compute_rank_key(self.results[name].scores, self.criterion)
        )

    def run(self, graph: StageGraph, min_spare_ratio: float = math.inf) -> None:
        """Run the stages of `graph` that have no result yet. They share the remaining budget.

        `min_spare_ratio` is that of `TrainingBudget`, for the stage that may use leftover time.
        """
        self.graph = graph
        self.allocator.plan_stages(graph, min_spare_ratio)
        if graph.is_single_training:
            self._run_single_training()
            return
        check_corpora_for_stages(self.spec)
        with self.directory.lock():
            if not graph.has_plain_stage:
                self.publisher.check_checkpoint_overwrite()
            self._write_plan()
            pending = [stage for stage in graph.stages if stage.name not in self.results]
            listing = "".join(f"\n  {stage.name}: {stage.describe()}" for stage in pending)
            logger.info("The plan has %d stages:%s", len(pending), listing)
            for index, stage in enumerate(pending):
                budget_seconds = self.allocator.allocate_seconds(pending[index:], self.results)
                limit = f", in up to {budget_seconds / 60:.1f} minutes" if budget_seconds else ""
                logger.info("Stage %s (%d of %d)%s", stage.name, index + 1, len(pending), limit)
                progress.set_stage(stage.name, compute_share(pending[index:]))
                start_time = time.monotonic()
                try:
                    result = self._run_stage(stage, budget_seconds)
                except UserError as error:
                    raise UserError(f"stage {stage.name}: {error}") from None
                self.allocator.count_earlier_time(result.seconds, start_time)
                self._add_result(stage.name, result)

    def record_single_training(self) -> None:
        """Store the finished single training as a stage, so that it can be compared with others."""
        assert self.plain_result is not None
        if not self.results:
            stage_name = self.graph.stages[0].name
            with self.directory.lock():
                self._add_result(
                    stage_name, self._store_plain_result(stage_name, self.plain_result)
                )

    def finish(self) -> TrainingResult:
        """Publish the best model, and return the result of the whole run."""
        if self.plain_result and not self.results:
            return self.plain_result
        summary = self._summarize()
        if summary is None:
            directions = ", ".join(map(str, self.primary.directions))
            raise UserError(
                f"no stage trained a model of {directions}; "
                f"their models are in {self.directory.stages_directory}"
            )
        with self.directory.lock():
            summary = self.publisher.publish_final(summary, self.graph)
        self._log_summary(summary)
        seconds = sum(result.seconds for result in summary.results.values())
        return TrainingResult(self.directory, self.directory.best_model_path, seconds)

    def _run_single_training(self) -> None:
        self.publisher.check_single_training()
        if self.publisher.published is None:
            self.directory.summary_path.unlink(missing_ok=True)  # its models have been deleted
            self._train_whole_run()
            return
        with self.directory.lock():
            self._train_whole_run()
            self.record_single_training()

    def _train_whole_run(self) -> None:
        budget = self.allocator.create_single_training_budget(self.graph.stages[0])
        result = self._train_plain_stage(self.spec, budget)
        self.allocator.count_earlier_time(result.seconds, budget.start_time)

    def _write_plan(self) -> None:
        config = thaw(self.spec.settings)
        config.update(save_model=self.directory.save_model, stages=self.graph.to_config())
        header = "# This run with explicit stages. It is a valid config for onmt_train."
        document = yaml.safe_dump(
            config, allow_unicode=True, default_flow_style=None, sort_keys=False
        )
        write_lines(self.directory.stage_plan_path, [header, document.rstrip()])

    def _run_stage(self, stage: Stage, budget_seconds: float) -> StageResult:
        if isinstance(stage, TranslateStage):
            return self._run_translate_stage(stage, budget_seconds)
        budget = self.allocator.create_stage_budget(stage, budget_seconds)
        if stage.is_plain:
            spec = self.spec.with_settings(time_budget=convert_to_minutes(budget))
            return self._store_plain_result(stage.name, self._train_plain_stage(spec, budget))
        return self._run_train_stage(stage, budget_seconds, budget)

    def _add_result(self, stage_name: str, result: StageResult) -> None:
        previous_best_name = self.best_stage_name
        self.results[stage_name] = result
        self._rescore_on_smallest_sample()
        result = self.results[stage_name]
        if result.scores:
            score = result.scores[self.criterion]
            message = f"Stage {stage_name}: dev {self.criterion} {score:.2f}"
            if previous_best_name:
                gain = score - self.results[previous_best_name].scores[self.criterion]
                message += f" ({gain:+.2f} against {previous_best_name}, the best before it)"
            logger.info(message)
        elif not result.is_training:
            pair_count = f"{result.pair_count:,}"
            logger.info("Stage %s: %s pairs, in %s", stage_name, pair_count, result.directory)
        summary = self._summarize()
        if summary:
            self.publisher.publish_intermediate(summary)

    def _summarize(self) -> RunSummary | None:
        best_name = self.best_stage_name
        if best_name is None:
            return None
        lineage = [stage.name for stage in self.graph.get_lineage(best_name)]
        return RunSummary(dict(self.results), lineage)

    def _log_summary(self, summary: RunSummary) -> None:
        lines = ["The stages:"]
        for name, result in summary.results.items():
            figures = [f"{result.seconds / 60:.1f} minutes"]
            figures.extend(f"dev {metric} {score:.2f}" for metric, score in result.scores.items())
            lines.append(f"  {name}: {', '.join(figures)}")
        reason = "the best on dev" if self.primary.dev_sets else "the last, as there is no dev set"
        lines.append(f"{self.directory.best_model_path} is from {summary.selected_name}, {reason}")
        logger.info("\n".join(lines))

    def _get_stage_directory(self, stage_name: str, key: str) -> Path:
        return self.directory.stages_directory / f"{stage_name}-{key[:10]}"

    def _choose_stage_directory(self, stage_name: str, key: str, budget_seconds: float) -> Path:
        """A stage that its budget stopped is repeated in a new directory once it has much more."""
        while True:
            directory = self._get_stage_directory(stage_name, key)
            result = StageResult.load(directory)
            if result is None or not result.should_repeat_with(budget_seconds):
                return directory
            key = compute_digest(key)

    def _reuse_result(self, result: StageResult) -> StageResult:
        logger.info("Reusing the finished stage in %s", result.directory)
        progress.add_earlier_seconds(result.seconds)
        return result

    def _train_plain_stage(self, spec: RunSpec, budget: TrainingBudget) -> TrainingResult:
        config = resolve_run_config(spec.with_settings(save_model=self.directory.save_model))
        try:
            self.plain_result = train_model(config, budget)
        except BaseException:
            self.publisher.restore_published_model()
            raise
        return self.plain_result

    def _store_plain_result(self, stage_name: str, training: TrainingResult) -> StageResult:
        """Copy the model to a stage directory, where it stays when a better one replaces it."""
        model_path = _require_best_model(training)
        directory = self._get_stage_directory(stage_name, compute_weights_digest(model_path))
        copy = RunDirectory.from_directory(directory)
        copy_atomically(model_path, copy.best_model_path)
        copy_atomically(self.directory.metrics_path, copy.metrics_path)
        self.publisher.restore_published_model()
        return StageResult.load(directory) or self._score_stage(
            StageResult(directory, training.seconds)
        )

    def _create_scorer(self, result: StageResult) -> DevScorer:
        return DevScorer(
            result.model_path, self.primary, self.criterion, self._translation_settings
        )

    def _get_smallest_sample_size(self) -> int | None:
        """Return the fewest dev lines that a stage was scored on, or None for all lines."""
        line_counts = [result.dev_line_count for result in self.results.values()]
        return min(filter(None, line_counts), default=None)

    def _score_stage(self, result: StageResult) -> StageResult:
        """Complete and save the result of a training stage."""
        start_time = time.monotonic()
        progress.set_phase("Scoring")
        scorer = self._create_scorer(result)
        if scorer.covers_primary_directions():
            line_count = scorer.choose_line_count(
                self.allocator.max_scoring_seconds, self._get_smallest_sample_size()
            )
            scores = scorer.score_model(line_count)
            result = replace(result, is_candidate=True, scores=scores, dev_line_count=line_count)
            self.allocator.scoring_seconds = time.monotonic() - start_time
        result = replace(result, seconds=round(result.seconds + time.monotonic() - start_time, 1))
        result.save()
        return result

    def _rescore_on_smallest_sample(self) -> None:
        """Make all scores comparable, after `time_budget` has limited the lines of some."""
        line_count = self._get_smallest_sample_size()
        for name, result in self.results.items():
            if result.scores and result.dev_line_count != line_count:
                scores = self._create_scorer(result).score_model(line_count)
                self.results[name] = replace(result, scores=scores, dev_line_count=line_count)
                self.results[name].save()

    def _find_stage_key(
        self, stage_name: str, settings: Settings, spec: RunSpec, fingerprint_digest: str
    ) -> str:
        """Return the fingerprint's digest, or the key under which an older release stored it."""
        if self._get_stage_directory(stage_name, fingerprint_digest).exists():
            return fingerprint_digest
        directories = self.directory.stages_directory.glob(f"{stage_name}-*")
        legacy_key = find_legacy_stage_key(directories, settings, spec, self._held_out_keys)
        if legacy_key is None:
            return fingerprint_digest
        # The older key omits some input files. From now on, the fingerprint detects their changes.
        result = StageResult.load(self._get_stage_directory(stage_name, legacy_key))
        if result and result.fingerprint_digest is None:
            replace(result, fingerprint_digest=fingerprint_digest).save()
        elif result and result.fingerprint_digest != fingerprint_digest:
            return fingerprint_digest
        return legacy_key

    def _run_train_stage(
        self, stage: TrainStage, budget_seconds: float, budget: TrainingBudget
    ) -> StageResult:
        settings = bind_stage_settings(
            stage, self.spec.settings, self.graph, self.results, self.cache_directory
        )
        settings.pop("time_budget", None)  # `StageResult.should_repeat_with` compares budgets
        spec = parse_run_spec(request("train", settings), self.scanner)
        fingerprint = compute_fingerprint(
            spec.settings, spec.corpora, spec.file_digests, self._held_out_keys
        )
        key = self._find_stage_key(stage.name, settings, spec, fingerprint.digest)
        directory = self._choose_stage_directory(stage.name, key, budget_seconds)
        stored_result = StageResult.load(directory)
        if stored_result and stored_result.model_path.exists():
            return self._reuse_result(stored_result)

        run = RunDirectory.from_directory(directory)
        spec = spec.with_settings(save_model=run.save_model, time_budget=convert_to_minutes(budget))
        training = train_model(resolve_run_config(spec, is_stage=True), budget)
        _require_best_model(training)
        result = StageResult(
            directory,
            seconds=training.seconds,
            budget_seconds=budget_seconds,
            fingerprint_digest=fingerprint.digest,
        )
        return self._score_stage(result)

    def _resolve_model(self, name: str) -> str:
        return str(self.results[name].model_path) if name in self.results else name

    def _load_engine(self, stage: TranslateStage) -> TranslationEngine:
        languages = (stage.source_language, stage.target_language)
        models = [self._resolve_model(name) for name in stage.models]
        settings = self._translation_settings
        if not is_checkpoint_path(models[0]):
            return engines.load_external_translator(models[0], languages, settings["gpu"])
        reverse_model = self._resolve_model(stage.reverse_model) if stage.reverse_model else None
        return engines.load_checkpoint_engine(models, languages, reverse_model, **settings)

    def _run_translate_stage(self, stage: TranslateStage, budget_seconds: float) -> StageResult:
        start_time = time.monotonic()
        encodings = {
            str(file.path): file.encoding
            for corpus in self.primary.training_corpora
            for file in corpus.files
        }
        rows = synthesis.sample_input_rows(stage, self._held_out_lines, encodings)
        model_keys = []
        for model in map(self._resolve_model, stage.model_inputs):
            model_keys.append(compute_weights_digest(model) if is_checkpoint_path(model) else model)
        languages = [stage.source_language, stage.target_language, stage.kept_language]
        key = compute_digest(
            [compute_text_digest(rows), languages, model_keys, bool(stage.reverse_model)]
        )
        directory = self._choose_stage_directory(stage.name, key, budget_seconds)
        stored_result = StageResult.load(directory)
        if stored_result:
            return self._reuse_result(stored_result)

        engine = self._load_engine(stage)
        if budget_seconds:  # the deadline is checked between batches
            batch_line_count = min(engine.max_batch_lines, _MAX_BATCH_LINES_UNDER_BUDGET)
            engine = replace(engine, max_batch_lines=batch_line_count)
        pair_count = synthesis.write_synthetic_corpus(
            stage, rows, engine, directory, self.cache_directory, budget_seconds
        )
        seconds = round(time.monotonic() - start_time, 1)
        result = StageResult(directory, seconds, pair_count, budget_seconds=budget_seconds)
        result.save()
        return result


def _require_best_model(training: TrainingResult) -> Path:
    if training.model_path != training.directory.best_model_path:
        raise UserError("stages need onmt_wr's training loop, and keep_checkpoint other than 0")
    return training.directory.best_model_path
