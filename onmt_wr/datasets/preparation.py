"""Learning the subword models, casing models and vocabularies that are missing or stale."""

import logging
import shutil
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr.config.schema import DEFAULT_SUBWORDS_SIZE, SIDES, SUBWORD_SIZES, VocabularyConfig
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.datasets.provenance import Provenance
from onmt_wr.datasets.vocabulary import count_tokens, write_vocabulary
from onmt_wr.errors import UserError
from onmt_wr.files import compute_digest, get_provenance_path, write_atomically
from onmt_wr.transforms.base import LineReader, get_direction, get_side_groups
from onmt_wr.transforms.learning import ModelFile, get_model_files

logger = logging.getLogger("onmt")

# These transforms do not change tokens, so a change of their options keeps a vocabulary valid.
_TOKEN_PRESERVING_TRANSFORMS = ("filtertoolong", "docify")

type _PrecedingTransforms = dict[Corpus, list[str]]  # those that run before a given transform


@dataclass
class _ModelJob:
    """One model file of a transform, and the corpora from which it is learned."""

    model_file: ModelFile  # with the default size if the config sets none
    settings_without_size: object
    size_digest: str | None  # None if the config sets no size that this file depends on
    preceding_transforms: _PrecedingTransforms = field(default_factory=dict)


def _get_active_sides(transform_name: str, corpus: Corpus) -> Sequence[str]:
    transform = AVAILABLE_TRANSFORMS[transform_name]
    return transform.get_sides(corpus.opt) if hasattr(transform, "get_sides") else SIDES


def _read_transform_input(
    transform_name: str, preceding_transforms: _PrecedingTransforms, side: str
) -> Iterator[str]:
    """Yield the lines of `side` as the transform receives them, if it applies to that side."""
    for corpus, transforms in preceding_transforms.items():
        if side in _get_active_sides(transform_name, corpus):
            yield from corpus.read_tokenized_pairs(transforms).read_side(side)


def _create_input_readers_by_direction(
    transform_name: str, preceding_transforms: _PrecedingTransforms
) -> dict[str, LineReader]:
    groups: dict[str, _PrecedingTransforms] = defaultdict(dict)
    for corpus, transforms in preceding_transforms.items():
        groups[get_direction(corpus.opt)][corpus] = transforms
    return {
        direction: partial(_read_transform_input, transform_name, group)
        for direction, group in groups.items()
    }


@dataclass
class FilePreparer:
    """Creates the learned files of a run.

    A file at its default path, `save_model` plus the option's name, is learned again when it is
    stale. A stale file at a path that the user chose is an error.
    """

    config: VocabularyConfig
    corpora: Sequence[Corpus]
    checkpoint_files: Mapping[str, bytes] = field(default_factory=dict)  # contents, by option
    allow_stale_user_files: bool = False  # a checkpoint's files were learned from other text
    is_resuming: bool = False  # a checkpoint's files already cover the text of this run

    def prepare_transform_models(self, overwrite: bool = False) -> None:
        """Learn the model files of all transforms. `overwrite` also replaces existing files."""
        transform_names = [name for corpus in self.corpora for name in corpus.transforms]
        for name in dict.fromkeys(transform_names):
            for path, job in self._collect_model_jobs(name).items():
                self._prepare_model_file(name, Path(path), job, overwrite=overwrite)

    def prepare_vocabularies(
        self, overwrite: bool = False, max_pairs: int | None = None
    ) -> list[Path]:
        """Build the vocabularies from `max_pairs` pairs of each corpus, and return their paths."""

        @cache
        def get_token_counts() -> dict[str, Counter[str]]:
            return count_tokens(self.corpora, max_pairs)

        def write_vocabulary_file(sides: Sequence[str], path: Path) -> None:
            counts: Counter[str] = Counter()
            for side in sides:
                counts.update(get_token_counts()[side])
            write_vocabulary(path, counts)

        transform_descriptions = []
        for corpus in self.corpora:
            transforms = [
                name
                for name in corpus.vocabulary_transforms
                if name not in _TOKEN_PRESERVING_TRANSFORMS
            ]
            transform_descriptions.append(corpus.describe_transforms(transforms))
        provenance = Provenance.from_inputs(self.corpora, transform_descriptions)

        paths = []
        for sides in get_side_groups(self.config.share_vocab):
            option = f"{sides[0]}_vocab"
            path = Path(getattr(self.config, option) or self._get_default_path(option))
            write_file = partial(write_vocabulary_file, sides)
            self._prepare_file(option, path, provenance, write_file, overwrite)
            paths.append(path)
        return paths

    def _get_default_path(self, option: str) -> Path:
        return Path(f"{self.config.save_model}.{option}")

    def _collect_model_jobs(self, transform_name: str) -> dict[str, _ModelJob]:
        """Return the model files of a transform by path. Several corpora can share one file."""
        configured_sizes = {option: getattr(self.config, option) for option in SUBWORD_SIZES}
        effective_sizes = dict(configured_sizes)
        if not effective_sizes["learn_subwords_size"]:
            effective_sizes["learn_subwords_size"] = DEFAULT_SUBWORDS_SIZE

        def list_model_files(corpus: Corpus, sizes: dict[str, Any]) -> list[ModelFile]:
            return get_model_files(transform_name, Namespace(**(vars(corpus.opt) | sizes)))

        jobs: dict[str, _ModelJob] = {}
        for corpus in self.corpora:
            if transform_name not in corpus.transforms:
                continue
            transform_index = corpus.transforms.index(transform_name)
            preceding = corpus.select_cacheable_transforms(corpus.transforms[:transform_index])
            for model_file, with_configured_size, without_size in zip(
                list_model_files(corpus, effective_sizes),
                list_model_files(corpus, configured_sizes),
                list_model_files(corpus, dict.fromkeys(SUBWORD_SIZES)),
                strict=True,
            ):
                path = getattr(corpus.opt, model_file.path_options[0])
                if path not in jobs:
                    size_digest = None
                    if with_configured_size.settings != without_size.settings:
                        size_digest = compute_digest(with_configured_size.settings)
                    jobs[path] = _ModelJob(model_file, without_size.settings, size_digest)
                jobs[path].preceding_transforms[corpus] = preceding
        return jobs

    def _prepare_model_file(
        self, transform_name: str, path: Path, job: _ModelJob, overwrite: bool
    ) -> None:
        model_file = job.model_file
        option = model_file.path_options[0]
        if option.endswith("subword_model") and option not in self.checkpoint_files:
            self._check_subword_model_can_be_learned(option, path)
        transform_descriptions = [
            corpus.describe_transforms(transforms)
            for corpus, transforms in job.preceding_transforms.items()
        ]
        provenance = Provenance.from_inputs(
            list(job.preceding_transforms),
            [job.settings_without_size, transform_descriptions],
            job.size_digest,
        )
        text: LineReader | dict[str, LineReader]
        if model_file.is_per_direction:
            text = _create_input_readers_by_direction(transform_name, job.preceding_transforms)
        else:
            text = partial(_read_transform_input, transform_name, job.preceding_transforms)
        cache_key: list[object] = [transform_name, option, model_file.settings]
        for corpus, transforms in job.preceding_transforms.items():
            sides = _get_active_sides(transform_name, corpus)
            cache_key.append([corpus.get_cache_key(transforms), get_direction(corpus.opt), sides])

        def write_file(path: Path) -> None:
            learn_model = partial(model_file.learn, text)
            shutil.copyfile(self.corpora[0].cache.get_file(cache_key, option, learn_model), path)

        extend_file = None
        if model_file.extend and not self.is_resuming:
            extend_file = partial(model_file.extend, text)
        self._prepare_file(option, path, provenance, write_file, overwrite, extend_file)

    def _check_subword_model_can_be_learned(self, option: str, path: Path) -> None:
        """Raise an error if the vocabulary is external: a new subword model would not match it."""
        side = option.removesuffix("_subword_model")
        vocab_path = getattr(self.config, f"{side}_vocab")
        if path.exists() or self.config.overwrite or not vocab_path:
            return
        if Path(vocab_path).exists() and not get_provenance_path(vocab_path).exists():
            raise UserError(
                f"{option} {path} does not exist, though its vocabulary {vocab_path} does. "
                "Correct the path, or delete the vocabulary so that both files are learned"
            )

    def _prepare_file(
        self,
        option: str,
        path: Path,
        provenance: Provenance,
        write_file: Callable[[Path], None],
        overwrite: bool,
        extend_file: Callable[[Path], None] | None = None,
    ) -> None:
        """Copy the file of `option` from the checkpoint, keep it, or create it with `write_file`.

        `extend_file` updates a checkpoint's file with the text of this run.
        """
        is_user_file = path != self._get_default_path(option) and path.exists()
        if option in self.checkpoint_files and not is_user_file:
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(self.checkpoint_files[option])
                if extend_file is not None:
                    extend_file(temporary_path)
            return
        if path.exists() and not overwrite:
            recorded = Provenance.read_file(get_provenance_path(path))
            change = None if recorded is None else recorded.describe_change(provenance)
            if is_user_file:
                if change and not self.allow_stale_user_files:
                    raise UserError(
                        f"{option} {path} no longer matches its data: {change}. Delete it to "
                        f"learn it again, or delete {get_provenance_path(path).name} to keep it"
                    )
                return
            if recorded is not None and recorded.is_comparable_to(provenance) and not change:
                return
        logger.info("Creating %s: %s", option, path)
        with write_atomically(path) as temporary_path:
            write_file(temporary_path)
            provenance.write_file(get_provenance_path(path))
