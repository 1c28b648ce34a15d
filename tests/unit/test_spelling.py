"""Text whose punctuation or orthography differs from that of the training text."""

import random
from itertools import product
from unittest.mock import Mock

import pytest
import toy

from onmt_wr.datasets.respelling import Respelling, SpellingRule
from onmt_wr.datasets.training_text import load_training_corpora
from onmt_wr.transforms import typography
from onmt_wr.transforms.protection.estimation import learn_protection_model
from onmt_wr.transforms.protection.normalizer import SourceNormalizer
from onmt_wr.transforms.typography import apply_punctuation_style, learn_punctuation_style

TOKENIZED_LINE = "¿ dónde está l ’ agua ? aquí , sí ."
RAW_LINE = "¿dónde está l'agua? aquí, sí."
MIN_LINE_COUNT = 20  # from which a punctuation style is learned
SYLLABLES = [consonant + vowel for consonant, vowel in product("kmnprst", "aeiou")]


def generate_words(seed, count=400):
    random_generator = random.Random(seed)
    return ["".join(random_generator.choices(SYLLABLES, k=2)) for _ in range(count)]


def build_normalizer(source_lines):
    return SourceNormalizer(learn_protection_model((line, "x") for line in source_lines))


@pytest.mark.parametrize(
    ("training_line", "line"), [(TOKENIZED_LINE, RAW_LINE), (RAW_LINE, TOKENIZED_LINE)]
)
def test_punctuation_takes_dominant_variant(training_line, line):
    style = learn_punctuation_style([training_line] * MIN_LINE_COUNT)
    assert apply_punctuation_style(line, style) == training_line


def test_punctuation_style_preserves_links_markup_and_numbers():
    style = learn_punctuation_style(["a ; b , c . d ? e : f"] * MIN_LINE_COUNT)
    line = "a &amp; b x.org/a?b 3, 4 e.g.x :) ya"
    assert apply_punctuation_style(line, style) == line


def test_mixed_or_rare_variants_give_no_punctuation_style():
    assert learn_punctuation_style([RAW_LINE, TOKENIZED_LINE] * MIN_LINE_COUNT) == {}
    assert learn_punctuation_style([RAW_LINE] * (MIN_LINE_COUNT - 1)) == {}


def test_punctuation_style_segments_line_once(monkeypatch):
    find_segments = Mock(wraps=typography.find_segments)
    monkeypatch.setattr(typography, "find_segments", find_segments)
    assert apply_punctuation_style("a , " * 100, {",": ","}) == "a, " * 100
    assert find_segments.call_count == 1


def test_normalizer_adapts_known_words_and_preserves_names():
    normalizer = build_normalizer([RAW_LINE] * MIN_LINE_COUNT)
    assert normalizer.normalize_line("Dónde está l’agua ? José") == "dónde está l'agua? José"


def test_normalizer_preserves_capitals_if_training_text_has_them():
    assert build_normalizer(["Aquí está"]).normalize_line("Está aquí") == "Está aquí"


@pytest.mark.parametrize(
    ("training_line", "line"), [("wurde schon", "würde schön"), ("würde schön", "wurde schon")]
)
def test_normalizer_preserves_accents(training_line, line):
    assert build_normalizer([training_line] * MIN_LINE_COUNT).normalize_line(line) == line


@pytest.mark.parametrize(
    ("training_line", "expected"), [("kır kir", "kır kir"), ("kir", "kir kir")]
)
def test_normalizer_lowercases_by_rules_of_training_alphabet(training_line, expected):
    assert build_normalizer([training_line] * MIN_LINE_COUNT).normalize_line("KIR KİR") == expected


def test_respelling_learns_orthography_and_preserves_copied_words():
    training_words = [word.replace("k", "c").replace("e", "é") for word in generate_words(0, 3000)]
    respelling = Respelling.learn_orthography(training_words, generate_words(1))
    assert sorted(respelling.rules) == [("c", "k"), ("é", "e")]
    assert respelling("Cacé CACA Cuco caco {cosa}", "Cuco") == "Kake KAKA Cuco kako {cosa}"


@pytest.mark.parametrize("seed", range(5))
def test_different_vocabulary_gives_no_respelling(seed):
    training_words = generate_words(seed, 3000)
    assert not Respelling.learn_orthography(training_words, generate_words(seed + 9))
    # The dev set has no k, but no other letter replaces it.
    dev_words = [word for word in generate_words(9) if "k" not in word]
    assert not Respelling.learn_orthography(training_words, dev_words)


def test_respelling_keeps_description_that_corpus_digests_include():
    respelling = Respelling({"?": " ?"}, [SpellingRule("c", "k")])
    assert str(respelling) == "“c” as “k”, ? as “ ?”"


def test_respell_orthography_changes_corpus_and_is_logged(tmp_path, caplog):
    for split, line in (("train", TOKENIZED_LINE), ("dev", RAW_LINE)):
        toy.write_lines(tmp_path / f"corpus/{split}.id", [f"{split} {line}"] * MIN_LINE_COUNT)
        toy.write_lines(tmp_path / f"corpus/{split}.zh", [split] * MIN_LINE_COUNT)
    [original_corpus] = load_training_corpora(
        toy.resolve_config(tmp_path, respell=True)
    )  # no effect
    config = toy.resolve_config(tmp_path, respell_orthography=True)
    [respelled_corpus] = load_training_corpora(config)
    assert next(original_corpus.read_pairs())[0] == f"train {TOKENIZED_LINE}"
    assert next(respelled_corpus.read_pairs())[0] == f"train {RAW_LINE}"
    assert original_corpus.digest != respelled_corpus.digest
    assert "? as “?”" in caplog.text
    assert "train.id" in caplog.text


def test_rule_that_removes_accent_is_recognized_in_any_script():
    rules = [("é", "e"), ("ió", "io"), ("ı", "i"), ("ά", "α"), ("ñ", ""), ("c", "k"), ("á", "ä")]
    assert [SpellingRule(*rule).removes_accent for rule in rules] == [True] * 5 + [False] * 2


def test_dev_set_in_capitals_gives_no_respelling():
    training_words = [word.replace("i", "ı") for word in generate_words(0, 3000)]
    dev_words = [word.upper() for word in training_words[:400]]
    assert not Respelling.learn_orthography(training_words, dev_words)


@pytest.mark.parametrize(
    ("respell_orthography", "expected_pair"),
    [(False, ("méké , ya", "téré , ya")), (True, ("meke, ya", "téré, ya"))],
)
def test_targets_always_keep_their_accents(tmp_path, respell_orthography, expected_pair):
    for language, first_word, seed in (("id", "meke", 0), ("zh", "tere", 1)):
        words = [first_word, *generate_words(seed, 600)]
        training_lines = [f"{word.replace('e', 'é')} , ya" for word in words]
        toy.write_lines(tmp_path / f"corpus/train.{language}", training_lines)
        toy.write_lines(tmp_path / f"corpus/dev.{language}", [f"{word}, no" for word in words])
    config = toy.resolve_config(tmp_path, respell_orthography=respell_orthography)
    [corpus] = load_training_corpora(config)
    assert next(corpus.read_pairs()) == expected_pair
