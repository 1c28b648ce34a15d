"""The parts of `wr_aligned`: grouping tokens into words, aligning them, and substituting them."""

import random

import numpy as np
import pytest
import toy
from onmt.inputters.inputter import dict_to_vocabs

from onmt_wr.datasets import substitution
from onmt_wr.datasets.substitution import AlignedSubstitution, build_link_table
from onmt_wr.datasets.words import WordSequence
from onmt_wr.lexicon.alignment import align_words
from onmt_wr.lexicon.sequences import concatenate_ranges
from onmt_wr.transforms.wr import SUBSTITUTION_TAG_TOKEN


def build_vocabs(lines):
    """Return one shared vocabulary with all tokens of `lines`, for both sides."""
    text_tokens = sorted(set(" ".join(lines).split()))
    tokens = ["<unk>", "<blank>", "<s>", "</s>", SUBSTITUTION_TAG_TOKEN, *text_tokens]
    return dict_to_vocabs(
        {"src": tokens, "tgt": tokens, "data_task": "seq2seq", "decoder_start_token": "<s>"}
    )


def encode_side(lines, vocabulary):
    token_ids = []
    sentence_offsets = [0]
    for line in lines:
        token_ids += vocabulary(line.split())
        sentence_offsets.append(len(token_ids))
    return np.array(token_ids, np.uint16), np.array(sentence_offsets)


def decode_side(side, vocabulary):
    token_ids, sentence_offsets = side
    sentences = []
    for sentence_ids in np.split(token_ids, sentence_offsets[1:-1]):
        sentences.append([vocabulary.lookup_index(token_id) for token_id in sentence_ids.tolist()])
    return sentences


def group_into_words(lines):
    vocabulary = build_vocabs(lines)["src"]
    token_ids, sentence_offsets = encode_side(lines, vocabulary)
    return WordSequence.from_tokens(token_ids, sentence_offsets, vocabulary.ids_to_tokens)


def get_word_tokens(words, word_index):
    return words.vocabulary[words.word_ids[word_index]]


def sample_substituted_pairs(pairs, probability, seed=0):
    """Return the source and target tokens of each pair after substitution."""
    sources = [source for source, _ in pairs]
    targets = [f"<s> {target} </s>" for _, target in pairs]
    vocabs = build_vocabs(sources + [target for _, target in pairs])
    sides = (encode_side(sources, vocabs["src"]), encode_side(targets, vocabs["tgt"]))
    probabilities = np.full(len(pairs), probability)
    substituter = AlignedSubstitution(
        sides, vocabs, build_link_table(sides, vocabs, neighbor_count=5)
    )
    source_side, target_side = substituter.sample_batch(np.arange(len(pairs)), probabilities, seed)
    new_sources = decode_side(source_side, vocabs["src"])
    new_targets = decode_side(target_side, vocabs["tgt"])
    return list(zip(new_sources, new_targets, strict=True))


def generate_character_pairs(count):
    """Return toy pairs in which each target character is a token."""
    return [(source, " ".join(target)) for source, target in toy.generate_pairs(count)]


def test_concatenate_ranges():
    starts = np.array([5, 0, 9])
    lengths = np.array([2, 0, 3])
    assert concatenate_ranges(starts, lengths).tolist() == [5, 6, 9, 10, 11]


@pytest.mark.parametrize(
    ("line", "expected_words", "expected_replaceable_words"),
    [
        ("ku￭ cing ￭, (￭ air ￭)", ["ku￭ cing", "￭,", "(￭", "air", "￭)"], ["ku￭ cing", "air"]),
        (
            "a ￭'￭ b <cap> 12 老 师 喜 欢",
            ["a ￭'￭ b", "<cap>", "12", "老 师", "喜 欢"],
            ["a ￭'￭ b", "老 师", "喜 欢"],
        ),
        ("ku@@ cing air", ["ku@@ cing", "air"], ["ku@@ cing", "air"]),
        ("▁ku cing ▁air .", ["▁ku cing", "▁air", "."], ["▁ku cing", "▁air"]),
        ("air￭ ｟num_1｠", ["air￭", "｟num_1｠"], []),
    ],
)
def test_tokens_are_grouped_into_words(line, expected_words, expected_replaceable_words):
    words = group_into_words([line])
    texts = [" ".join(words.vocabulary[word_id]) for word_id in words.word_ids]
    assert texts == expected_words
    replaceable_texts = [texts[index] for index in np.flatnonzero(words.is_replaceable)]
    assert replaceable_texts == expected_replaceable_words


def test_alignment_recovers_lexicon_with_reversed_word_order():
    pairs = generate_character_pairs(300)
    source_words = group_into_words([" ".join(reversed(source.split())) for source, _ in pairs])
    target_words = group_into_words([target for _, target in pairs])
    alignment = align_words(source_words, target_words)

    linked_words = set()
    for source_index, target_index in zip(*alignment, strict=True):
        source_word = "".join(get_word_tokens(source_words, source_index))
        target_word = "".join(get_word_tokens(target_words, target_index))
        linked_words.add((source_word, target_word))
    assert linked_words == set(toy.WORDS.items())
    assert len(alignment.source_indices) > 0.95 * len(source_words.word_ids)


@pytest.mark.parametrize("seed", range(3))
def test_substituted_pair_is_tagged_and_remains_correct_translation(seed):
    pairs = generate_character_pairs(300)
    new_pairs = sample_substituted_pairs(pairs, 0.5, seed)
    tagged_count = 0
    for (original_source, _), (source, target) in zip(pairs, new_pairs, strict=True):
        if source[0] == SUBSTITUTION_TAG_TOKEN:
            tagged_count += 1
            source = source[1:]
            assert source != original_source.split()
        else:
            assert source == original_source.split()
        expected_target = "".join(toy.WORDS[word] for word in source)
        assert "".join(target) == f"<s>{expected_target}</s>"
    # Two thirds of the pairs are eligible. With 2 to 6 links at probability 0.5, 9.7% of those
    # remain unchanged.
    assert tagged_count / len(pairs) == pytest.approx(2 / 3 * 0.903, abs=0.09)


def test_copied_word_can_be_replaced_with_copy_of_any_word():
    random_generator = random.Random(0)
    pairs = []
    for source, target in generate_character_pairs(300):
        name = random_generator.choice(["ani", "budi", "citra"])
        pairs.append((f"{name} {source}", f"{name} {target}"))

    # Index 0 holds the tag in the source, and <s> in the target.
    first_tokens = {
        (source[1], target[1])
        for source, target in sample_substituted_pairs(pairs, 1)
        if source[0] == SUBSTITUTION_TAG_TOKEN
    }
    assert any((word, word) in first_tokens for word in toy.WORDS)
    for source_token, target_token in first_tokens:
        if target_token != source_token:
            assert target_token == toy.WORDS[source_token][0]


def test_only_start_of_large_corpus_is_aligned(monkeypatch):
    monkeypatch.setattr(substitution, "MAX_ALIGNMENT_CANDIDATES", 5000)
    new_pairs = sample_substituted_pairs(generate_character_pairs(400), 1)
    is_tagged = [source[0] == SUBSTITUTION_TAG_TOKEN for source, _ in new_pairs]
    assert any(is_tagged[:100])
    assert not any(is_tagged[200:])
