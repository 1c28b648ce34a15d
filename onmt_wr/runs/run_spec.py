"""The typed description of a run: the requested settings, with corpora and input files read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from onmt_wr import checkpoints
from onmt_wr.config import checks, support
from onmt_wr.config.corpus_directories import (
    build_directory_entries,
    check_corpus_directory,
    infer_direction,
)
from onmt_wr.config.corpus_scanning import CorpusScanner, parse_corpora
from onmt_wr.config.frozen import Settings, as_list, freeze
from onmt_wr.config.parsing import Request
from onmt_wr.config.paths import find_input_paths, is_learned_file_key, list_corpus_files
from onmt_wr.config.rules import AUTO
from onmt_wr.config.schema import LANGUAGE_OPTIONS
from onmt_wr.corpora.spec import CorpusSpec, Direction
from onmt_wr.errors import raise_if_errors
from onmt_wr.files import compute_digest, compute_file_digest, get_provenance_path
from onmt_wr.runs.checkpoint_metadata import read_checkpoint_metadata


@dataclass(frozen=True)
class RunSpec:
    """What the user asked for, before any checkpoint of the run itself is consulted."""

    settings: Settings  # only the options that were given, and the inferred languages
    corpora: tuple[CorpusSpec, ...]
    file_digests: Mapping[str, tuple[str, ...]]  # of the other input files, by option

    @property
    def main_corpus(self) -> CorpusSpec:
        return next(corpus for corpus in self.corpora if corpus.is_used_for_training)

    def with_settings(self, **settings: Any) -> Self:
        """Return a copy with typed `settings` replaced. They must not name corpora or files."""
        return replace(self, settings=freeze({**self.settings, **settings}))

    def without_settings(self, keys: Iterable[str]) -> Self:
        removed_keys = set(keys)
        settings = {key: value for key, value in self.settings.items() if key not in removed_keys}
        digests = {
            key: value for key, value in self.file_digests.items() if key not in removed_keys
        }
        return replace(self, settings=freeze(settings), file_digests=freeze(digests))


def compute_weights_digest(checkpoint_path: str | Path) -> str:
    """Return a hash of the weights, which is the same for every copy of a model."""
    checkpoint = checkpoints.load_checkpoint(checkpoint_path, memory_map=True)
    tensors = [*checkpoint.get("model", {}).values(), *checkpoint.get("generator", {}).values()]
    return compute_digest([compute_digest(tensor.float().numpy().tobytes()) for tensor in tensors])


def _digest_input(key: str, path: Path) -> Iterator[str]:
    if path.is_dir():
        for corpus_file in list_corpus_files(path, ("train.", "dev.")):
            yield f"{corpus_file.name} {compute_file_digest(corpus_file)}"
    elif not path.is_file():
        return
    elif key == "train_from":
        yield compute_weights_digest(path)
    elif not (is_learned_file_key(key) and get_provenance_path(path).exists()):
        # A file with an .origin is derived from the corpora, possibly by this very run.
        yield compute_file_digest(path)


def compute_file_digests(
    settings: Settings, corpora: Sequence[CorpusSpec] = ()
) -> Mapping[str, tuple[str, ...]]:
    """Hash the existing input files that `settings` names, except those of scanned `corpora`."""
    scanned_paths = {str(file.path) for corpus in corpora for file in corpus.files}
    digests: dict[str, list[str]] = defaultdict(list)
    for option_key, value in settings.items():
        if option_key in ("corpus", "test_files"):
            continue
        for key, path in find_input_paths({option_key: value}):
            if option_key != "data" or path not in scanned_paths:
                digests[option_key].extend(_digest_input(key, Path(path)))
    return freeze({key: values for key, values in digests.items() if values})


def _find_parent_languages(settings: Settings, directories: Sequence[str]) -> Direction | None:
    """Return the languages of `train_from`, if the one corpus directory has files for them."""
    parent_path = Path(settings.get("train_from", ""))
    if len(directories) != 1 or not parent_path.is_file():
        return None
    parent_settings = read_checkpoint_metadata(parent_path).settings
    direction = Direction(parent_settings["src_lang"], parent_settings["tgt_lang"])
    if not all(direction):
        return None
    paths = build_directory_entries(directories[0], direction)["train"].values()
    return direction if all(Path(path).is_file() for path in paths) else None


def _infer_languages(settings: Settings) -> dict[str, str]:
    """Return `src_lang` and `tgt_lang`, each if all directories of `corpus` have the same one."""
    directories = as_list(settings.get("corpus"))
    for directory in directories:
        check_corpus_directory(directory)
    src_lang = settings.get("src_lang")
    tgt_lang = settings.get("tgt_lang")
    if not src_lang and not tgt_lang:
        src_lang, tgt_lang = _find_parent_languages(settings, directories) or (None, None)
    directions = [infer_direction(Path(directory), src_lang, tgt_lang) for directory in directories]
    languages = {}
    for side_index, key in enumerate(LANGUAGE_OPTIONS):
        codes = {direction[side_index] for direction in directions}
        if len(codes) == 1:
            languages[key] = codes.pop()
    return languages


def _find_request_errors(settings: Settings) -> Iterator[str]:
    yield from checks.find_gpu_errors(len(settings.get("gpu_ranks", ())), "gpu_ranks")
    for key in ("both_embeddings", "src_embeddings", "tgt_embeddings"):
        if settings.get(key) and not Path(settings[key]).is_file():
            yield f"{key} {settings[key]} is not a file"
    for setting in support.find_unsupported_options(settings, support.OPENNMT_WORKING):
        yield f"{setting} does not work in OpenNMT-py 3.5.1; remove it"
    if settings.get("batch_size") == AUTO and settings.get("batch_type") != "tokens":
        yield "batch_size: auto needs batch_type: tokens"
    dropout = settings.get("dropout", ())
    if AUTO in dropout and (len(dropout) > 1 or len(settings.get("dropout_steps", ())) > 1):
        yield "dropout: auto is a whole schedule; give no other value, and no dropout_steps"


def parse_run_spec(
    request: Request, scanner: CorpusScanner | None = None, allow_one_side: bool = False
) -> RunSpec:
    """Read the corpora of a request. Raises one UserError for all errors in it and in them.

    Args:
        scanner: shares the results of reading corpora between several runs.
        allow_one_side: accept corpora without a target side, as a language model always does.
    """
    errors = [*request.errors, *_find_request_errors(request.settings)]
    settings = {**request.settings, **_infer_languages(request.settings)}
    allow_one_side = allow_one_side or settings.get("model_task") == "lm"
    corpora, corpus_errors = parse_corpora(settings, scanner or CorpusScanner(), allow_one_side)
    raise_if_errors(errors + corpus_errors)
    return RunSpec(freeze(settings), tuple(corpora), compute_file_digests(settings, corpora))
