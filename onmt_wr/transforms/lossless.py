"""The `lossless` transform: truecasing, word splitting and BPE in one exactly reversible step."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, override

from onmt.transforms import register_transform

from onmt_wr.files import StrPath, write_json
from onmt_wr.parallel import map_batches
from onmt_wr.transforms.base import (
    SIDES,
    LanguageTransform,
    LineReader,
    get_language,
    read_model_file,
)
from onmt_wr.transforms.case_marks import CaseModel, mark_sentence_starts
from onmt_wr.transforms.lossless_detokenizer import join_tokens
from onmt_wr.transforms.lossless_tokenizer import LosslessTokenizer, find_bpe_words
from onmt_wr.transforms.lossless_tokens import SPECIAL_TOKENS, WIDE_RUN_PATTERN
from onmt_wr.transforms.subwords import build_bpe_splitter, learn_bpe_merges

_MODEL_FORMAT = 1


def _count_chunks(lines: Iterable[str], uses_jieba: bool) -> tuple[Counter[str], int]:
    """Return the frequency of each space-separated chunk, and the number of lines."""

    def count_batch(batch: Sequence[str]) -> tuple[Counter[str], int]:
        text = " ".join(map(mark_sentence_starts, batch))
        if not uses_jieba:
            # Wide characters have no case and no merges, and would make most chunks distinct.
            text = WIDE_RUN_PATTERN.sub(" ", text)
        return Counter(text.split(" ")), len(batch)

    chunk_counts: Counter[str] = Counter()
    line_count = 0
    for batch_counts, batch_line_count in map_batches(count_batch, lines):
        chunk_counts.update(batch_counts)
        line_count += batch_line_count
    return chunk_counts, line_count


def _count_bpe_words(
    case_model: CaseModel, uses_jieba: bool, chunk_counts: Iterable[tuple[str, int]]
) -> Counter[str]:
    word_counts: Counter[str] = Counter()
    for chunk, count in chunk_counts:
        for word in find_bpe_words(case_model.encode_case(chunk), uses_jieba):
            word_counts[word] += count
    return word_counts


@register_transform(name="lossless")
class LosslessTransform(LanguageTransform):
    """Tokenizes text so that every line can be restored exactly, with any vocabulary."""

    @classmethod
    @override
    def add_options(cls, parser: Any) -> None:
        super().add_options(parser)
        group = parser.add_argument_group("Transform/Lossless")
        group.add(
            "-lossless_chinese",
            "--lossless_chinese",
            choices=["characters", "words"],
            default="characters",
            help="Segmentation of Chinese: one token per character, or jieba's words, which BPE "
            "may split. It applies only when lossless_model is learned.",
        )
        group.add(
            "-lossless_model",
            "--lossless_model",
            help="Path of the file with the BPE merges and the most frequent case of each word. "
            "If the file does not exist, it is learned from the training text.",
        )

    @classmethod
    @override
    def get_specials(cls, opts: Namespace) -> tuple[list[str], list[str]]:
        return sorted(SPECIAL_TOKENS), sorted(SPECIAL_TOKENS)

    @classmethod
    def learn_model(
        cls,
        opt: Namespace,
        merge_counts: Mapping[tuple[str, ...], int],
        read_lines: LineReader,
        path: StrPath,
    ) -> None:
        """Learn the case models and BPE merges, and write them to `path`.

        `merge_counts` maps each group of sides that share their merges to the number of merges.
        """
        uses_jieba = opt.lossless_chinese == "words"
        model: dict[str, Any] = {"format": _MODEL_FORMAT, "uses_jieba": uses_jieba}
        for sides, merge_count in merge_counts.items():
            word_counts: Counter[str] = Counter()
            for side in sides:
                chunk_counts, line_count = _count_chunks(read_lines(side), uses_jieba)
                case_model = CaseModel.learn(chunk_counts, line_count, get_language(opt, side))
                model[side] = {"casing": case_model.to_json()}
                count_words = partial(_count_bpe_words, case_model, uses_jieba)
                for batch_counts in map_batches(count_words, chunk_counts.items()):
                    word_counts.update(batch_counts)
            merges = learn_bpe_merges(word_counts, merge_count)
            for side in sides:
                model[side]["merges"] = merges
        write_json(path, model)

    @override
    def warm_up(self, vocabs: dict[str, Any] | None = None) -> None:
        """Load the model. Without `vocabs`, as when they are counted, no token is decomposed."""
        model = read_model_file("lossless_model", self.opts.lossless_model, _MODEL_FORMAT)
        self._case_models: dict[str, CaseModel] = {}
        self._tokenizers: dict[str, LosslessTokenizer] = {}
        for side in SIDES:
            self._case_models[side] = CaseModel.from_json(model[side]["casing"])
            self._tokenizers[side] = LosslessTokenizer(
                case_model=self._case_models[side],
                split_subwords=build_bpe_splitter(model[side]["merges"]),
                uses_jieba=model["uses_jieba"],
                vocabulary=frozenset(vocabs[side].ids_to_tokens) if vocabs else None,
            )

    @override
    def transform_tokens(self, tokens: list[str], side: str) -> list[str]:
        return self._tokenizers[side].tokenize_line(" ".join(tokens))

    @override
    def restore_text(self, text: str) -> str:
        return self._case_models["tgt"].restore_case(join_tokens(text.split()))
