"""Learning subword models, and splitting words with a list of BPE merges."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyonmttok

from onmt_wr.errors import UserError

_STDERR_DESCRIPTOR = 2
_MAX_WORDS_PER_LINE = 10_000  # in the input of the BPE learner


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Discard standard error, to which the C++ learners write regardless of their settings."""
    saved_descriptor = os.dup(_STDERR_DESCRIPTOR)
    try:
        with open(os.devnull, "w") as null_file:
            os.dup2(null_file.fileno(), _STDERR_DESCRIPTOR)
        yield
    finally:
        os.dup2(saved_descriptor, _STDERR_DESCRIPTOR)
        os.close(saved_descriptor)


def learn_subword_model(
    subword_type: str,
    size: int,
    tokenizer_options: Mapping[str, object],
    lines: Iterable[str],
    path: Path,
) -> None:
    """Learn a subword model from `lines`, and write it to `path`.

    Args:
        subword_type: "bpe" or "sentencepiece".
        size: The number of BPE merges, or the size of the SentencePiece vocabulary.
        tokenizer_options: Arguments of the `pyonmttok.Tokenizer` that splits lines into words.
    """
    tokenizer = pyonmttok.Tokenizer(**tokenizer_options)
    if subword_type == "bpe":
        # With mode "none", the learner's default tokenizer is correct: it splits at spaces.
        word_tokenizer = None if tokenizer_options["mode"] == "none" else tokenizer
        learner = pyonmttok.BPELearner(word_tokenizer, size)
    else:
        learner = pyonmttok.SentencePieceLearner(
            tokenizer,
            vocab_size=size,
            character_coverage=1.0,
            hard_vocab_limit=False,
            normalization_rule_name="identity",  # the default, NFKC, converts ， to an ASCII comma
        )
    for line in lines:
        learner.ingest(line)
    try:
        with _suppress_stderr():
            learner.learn(str(path))
    except RuntimeError as error:
        raise UserError(
            f"cannot learn a {subword_type} model of size {size}: {error}. "
            "Check learn_subwords_size and the training text."
        ) from None


def _expand_word_counts(word_counts: Mapping[str, int]) -> Iterator[str]:
    """Yield lines in which each word occurs as often as its count says."""
    for word, count in word_counts.items():
        for offset in range(0, count, _MAX_WORDS_PER_LINE):
            yield f"{word} " * min(_MAX_WORDS_PER_LINE, count - offset)


def learn_bpe_merges(word_counts: Mapping[str, int], merge_count: int) -> list[str]:
    """Learn a BPE model from word frequencies, and return the lines of its file."""
    if all(len(word) == 1 for word in word_counts):
        return []
    with TemporaryDirectory() as directory:
        path = Path(directory, "merges")
        lines = _expand_word_counts(word_counts)
        learn_subword_model("bpe", merge_count, {"mode": "space"}, lines, path)
        return path.read_text(encoding="utf-8").splitlines()


def build_bpe_splitter(merges: Sequence[str]) -> Callable[[str], list[str]]:
    """Return a function that splits a word into subwords whose concatenation is that word."""
    if not merges:
        return list
    with TemporaryDirectory() as directory:
        path = Path(directory, "merges")
        path.write_bytes("".join(f"{line}\n" for line in merges).encode())
        tokenizer = pyonmttok.Tokenizer("space", bpe_model_path=str(path), no_substitution=True)

    def split_word(word: str) -> list[str]:
        subwords = tokenizer(word, training=False)
        if "".join(subwords) != word:
            return list(word)
        return subwords

    return split_word
