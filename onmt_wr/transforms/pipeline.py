"""Applying a sequence of named transforms to text, and reversing them."""

import random
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any

import numpy as np
import torch
from onmt.transforms import AVAILABLE_TRANSFORMS, TransformPipe, make_transforms

from onmt_wr.errors import UserError
from onmt_wr.transforms.atoms import ATOM
from onmt_wr.transforms.base import SIDES
from onmt_wr.transforms.escaping import unescape_control_tokens
from onmt_wr.transforms.options import disable_subword_sampling
from onmt_wr.transforms.protection.glossary import Glossary

_BATCH_SIZE = 10_000  # sentence pairs that are transformed at a time
_TRANSFORMS_READING_ORIGINALS = frozenset(["docify", "inferfeats"])

type TokenizedPair = tuple[list[str], list[str]]  # source tokens and target tokens


class Pipeline:
    """A sequence of initialized transforms.

    Args:
        transform_names: The registered names of the transforms, in the order of application.
        opt: The options of the transforms.
        corpus_name: The corpus whose own settings, such as its prefix, apply.
        training: Whether the transforms run in training mode.
        vocabs: The vocabularies, or None if they have not been built yet.
    """

    def __init__(
        self,
        transform_names: Sequence[str],
        opt: Namespace,
        corpus_name: str = "infer",
        training: bool = False,
        vocabs: dict[str, Any] | None = None,
    ) -> None:
        self.transform_names = tuple(transform_names)
        self._corpus_name = corpus_name
        self._training = training
        self._requires_originals = not _TRANSFORMS_READING_ORIGINALS.isdisjoint(transform_names)

        if not training:
            opt = disable_subword_sampling(opt)
        transform_classes = {name: AVAILABLE_TRANSFORMS[name] for name in transform_names}
        try:
            transforms_by_name = make_transforms(opt, transform_classes, vocabs)
        except (ImportError, OSError, TypeError, ValueError) as error:
            raise UserError(
                f"cannot set up the transforms {list(transform_names)}: {error}"
            ) from None
        self.transforms = [transforms_by_name[name] for name in transform_names]

    def set_glossary(self, glossary: Glossary) -> None:
        """Make the `protect` transform enforce the translations in `glossary`."""
        if "protect" not in self.transform_names:
            raise UserError(
                "glossary requires a model that was trained with the transform protect, but this "
                f"model has transforms={list(self.transform_names)}. Remove the glossary, or "
                "train with a recipe that includes protect, such as best.yaml."
            )
        self.transforms[self.transform_names.index("protect")].glossary = glossary

    def transform_examples(self, examples: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Transform OpenNMT-py examples, which have token lists under "src" and "tgt".

        Transforms can drop and add examples, so the result may differ in length from the input.
        """
        pipe = TransformPipe.build_from(self.transforms)
        batch = [(example, pipe, self._corpus_name) for example in examples]
        batch = pipe.batch_apply(batch, is_train=self._training, corpus_name=self._corpus_name)
        transformed_examples = [example for example, _, _ in batch]
        for example in transformed_examples:
            for side in SIDES:
                # An empty prefix or suffix leaves an empty token.
                if example[side] and "" in example[side]:
                    example[side] = [token for token in example[side] if token]
        return transformed_examples

    def transform_pairs(self, sentence_pairs: Iterable[Sequence[str]]) -> Iterator[TokenizedPair]:
        """Transform (source, target) lines lazily, and yield the tokens of each resulting pair."""
        for batch in batched(sentence_pairs, _BATCH_SIZE):
            examples = [self._build_example(source, target) for source, target in batch]
            for example in self.transform_examples(examples):
                yield example["src"], example["tgt"]

    def transform_pairs_with_seed(
        self, sentence_pairs: Iterable[Sequence[str]], seed: int
    ) -> list[TokenizedPair]:
        """Transform (source, target) lines with every random transform seeded by `seed`."""
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        for transform in self.transforms:
            transform._set_seed(seed)
        # The subword libraries read their seed once per thread, so a new seed needs a new thread.
        with ThreadPoolExecutor(max_workers=1) as executor:
            return executor.submit(list, self.transform_pairs(sentence_pairs)).result()

    def restore_text(self, text: str, example: Mapping[str, Any] | None = None) -> str:
        """Convert a tokenized translation to plain text.

        `example` is the transformed source example. It is required to restore protected spans.
        """
        text = TransformPipe.build_from(self.transforms).apply_reverse(text)
        if example and "protected" in example:
            text = example["protected"].restore_spans(text)
        text = ATOM.sub("", text)  # atoms that no transform has replaced
        return " ".join(unescape_control_tokens(text).split())

    def _build_example(self, source: str, target: str) -> dict[str, Any]:
        example: dict[str, Any] = {"src": source.split(), "tgt": target.split()}
        if self._requires_originals:
            for side in SIDES:
                example[f"{side}_original"] = list(example[side])
            example["cid"] = ""
            example["cid_line_number"] = 0
        return example
