"""The fuzzy matches of a segment, tokenized as the model would see them."""

from collections.abc import Sequence

from onmt_wr.decoding.datastore import TokenizedMatch, TokenPair
from onmt_wr.decoding.engine import Example, Hypothesis, Origin
from onmt_wr.decoding.lengths import MAX_SOURCE_TOKENS
from onmt_wr.memory.adaptation import copy_access_key
from onmt_wr.memory.lookup import TranslationMemory
from onmt_wr.transforms.escaping import escape_control_tokens
from onmt_wr.transforms.pipeline import Pipeline
from onmt_wr.transforms.protection.placeholders import PLACEHOLDER_TOKENS

MIN_FUZZY_SIMILARITY = 0.7  # a translation with less similar matches has `Origin.MACHINE`
_MIN_GUIDING_SIMILARITY = 0.5  # of the best match; below it, guidance harms as often as it helps
# A match is skipped if it is much longer than the segment, since its length determines the cost.
_MAX_LENGTH_FACTOR = 2
_LENGTH_ALLOWANCE_CHARACTERS = 30
# The guidance treats this as the similarity of a match with the same words, and so follows it.
_SAME_WORDS_SIMILARITY = 3.0
_MAX_CACHED_PAIRS = 50_000
_PLACEHOLDER_TOKEN_SET = frozenset(PLACEHOLDER_TOKENS)


class MatchFinder:
    """Retrieves and tokenizes fuzzy matches, and caches the tokens of each pair."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._tokens_by_pair: dict[tuple[str, str], TokenPair | None] = {}

    def add_matches(
        self, examples: Sequence[Example], memory: TranslationMemory, can_guide: bool
    ) -> None:
        """Set the "similarity" of each example's best match and, with `can_guide`, "matches"."""
        match_lists = []
        for example in examples:
            matches = memory.find_fuzzy_matches(example["text"])
            example["similarity"] = matches[0].similarity if matches else 0.0
            if example["similarity"] < _MIN_GUIDING_SIMILARITY:
                matches = []
            else:
                example["nearest_target"] = matches[0].marked_target or matches[0].target
            max_length = _MAX_LENGTH_FACTOR * len(example["text"]) + _LENGTH_ALLOWANCE_CHARACTERS
            match_lists.append([match for match in matches if len(match.source) <= max_length])
        if not can_guide:
            return

        self._tokenize_into_cache([match[:2] for matches in match_lists for match in matches])
        for example, matches in zip(examples, match_lists, strict=True):
            example["matches"] = [
                TokenizedMatch(
                    _rename_placeholders(tokens, example["src"]),
                    _SAME_WORDS_SIMILARITY if match.has_same_words else match.similarity,
                )
                for match in matches
                if (tokens := self._tokens_by_pair[match[:2]])
            ]

    def tokenize_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[TokenPair | None]:
        """Return the tokens of each pair, or None if a side is empty or too long."""
        examples = [
            {
                "src": escape_control_tokens(source).split(),
                "tgt": escape_control_tokens(target).split(),
                "defers_glossary": True,
                "pair_index": index,
            }
            for index, (source, target) in enumerate(pairs)
        ]
        token_pairs: list[TokenPair | None] = [None] * len(pairs)
        for example in self._pipeline.transform_examples(examples):
            tokens = (tuple(example["src"]), tuple(example["tgt"] or ()))
            if all(0 < len(side) <= MAX_SOURCE_TOKENS for side in tokens):
                token_pairs[example["pair_index"]] = tokens
        return token_pairs

    def _tokenize_into_cache(self, pairs: Sequence[tuple[str, str]]) -> None:
        if len(self._tokens_by_pair) > _MAX_CACHED_PAIRS:
            self._tokens_by_pair.clear()
        new_pairs = [pair for pair in dict.fromkeys(pairs) if pair not in self._tokens_by_pair]
        self._tokens_by_pair.update(zip(new_pairs, self.tokenize_pairs(new_pairs), strict=True))


def prefer_approved_hypothesis(hypotheses: list[Hypothesis], example: Example) -> list[Hypothesis]:
    """Rank the target of a match with the same words first, regardless of the scores."""
    approved_texts = [
        " ".join(match.tokens[1])
        for match in example.get("matches", ())
        if match.similarity == _SAME_WORDS_SIMILARITY
    ]
    return sorted(hypotheses, key=lambda hypothesis: hypothesis.text not in approved_texts)


def add_match_fields(hypothesis: Hypothesis, example: Example) -> Hypothesis:
    """Set the origin, the similarity and the access key of a hypothesis from its matches."""
    text = hypothesis.text
    accelerator = example["analysis"].accelerator if "analysis" in example else None
    if accelerator is not None and "nearest_target" in example:
        text = copy_access_key(text, example["nearest_target"], accelerator.marker)
    similarity = example.get("similarity")
    is_fuzzy = example.get("matches") and example["similarity"] >= MIN_FUZZY_SIMILARITY
    origin = Origin.FUZZY if is_fuzzy else Origin.MACHINE
    return hypothesis._replace(text=text, origin=origin, similarity=similarity)


def _list_placeholders(tokens: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(token for token in tokens if token in _PLACEHOLDER_TOKEN_SET))


def _rename_placeholders(pair: TokenPair, source_tokens: Sequence[str]) -> TokenPair:
    """Give the n-th placeholder of each kind in `pair` the name of the n-th in `source_tokens`."""
    if _PLACEHOLDER_TOKEN_SET.isdisjoint(pair[0]):
        return pair
    free_tokens = _list_placeholders([*source_tokens, *PLACEHOLDER_TOKENS])
    new_tokens = {}
    for token in _list_placeholders(pair[0]):
        kind_prefix = token.rpartition("_")[0]
        new_tokens[token] = next(free for free in free_tokens if free.startswith(kind_prefix))
        free_tokens.remove(new_tokens[token])
    source, target = (tuple(new_tokens.get(token, token) for token in side) for side in pair)
    return source, target
