"""Translating protected spans with a model whose training corpus contained none."""

import random

import pytest
import toy

from onmt_wr.decoding.loading import load_translator
from onmt_wr.errors import UserError
from onmt_wr.transforms.protection.placeholders import PLACEHOLDER_TOKENS

SPANS = ["839201", "%(amount)s", "https://example.com/a?b=1", "nama@example.org", "Ωμέγα", "Zoltan"]


@pytest.fixture(scope="module")
def protected_model(tmp_path_factory):
    """The path of a checkpoint that was trained with `protect`."""
    directory = tmp_path_factory.mktemp("protected")
    corpus_directory = toy.write_corpus(directory / "corpus")
    # The model learns the position of a placeholder in far fewer steps from short sentences.
    pairs = [
        (source, target) for source, target in toy.generate_pairs(2000) if len(source.split()) <= 3
    ]
    toy.write_lines(corpus_directory / "train.id", [source for source, _ in pairs])
    toy.write_lines(corpus_directory / "train.zh", [target for _, target in pairs])
    run = toy.run_train(
        directory,
        transforms=["protect", "lossless"],
        learn_subwords_size=60,
        train_steps=250,
        batch_size=64,
        decay_method="linear",
        warmup_steps=30,
        dropout=[0.0],
    )
    return run / "model_best.pt"


def test_span_keeps_its_source_position(protected_model):
    sources = [f"saya {span} kucing" for span in SPANS]
    translations = load_translator(protected_model).translate(sources)
    correct_count = 0
    for span, translation in zip(SPANS, translations, strict=True):
        if translation.replace(" ", "") == f"我们{span}小猫":
            correct_count += 1
    assert correct_count >= len(SPANS) - 1


@pytest.mark.parametrize("beam_size", [1, 5])
def test_search_satisfies_placeholder_constraints(protected_model, beam_size):
    random_generator = random.Random(0)
    words = [*toy.WORDS, *toy.WORDS, *SPANS, "%s", "%d", "<b>", "🎉"]
    sources = [" ".join(random_generator.sample(words, 7)) for _ in range(100)]
    translator = load_translator(protected_model, beam_size=beam_size)
    examples = translator.tokenize_segments(sources)
    max_lengths = [60] * len(examples)
    results = translator.engine.translate(examples, max_lengths)
    for example, hypotheses in zip(examples, results, strict=True):
        output_tokens = hypotheses[0].text.split()
        for token in PLACEHOLDER_TOKENS:
            assert output_tokens.count(token) == example["src"].count(token)
        for first_token, second_token in example["protected"].get_order_constraints():
            assert output_tokens.index(first_token) < output_tokens.index(second_token)


def test_translation_is_independent_of_batch(protected_model):
    sources = ["saya makan ikan", "guru 12 suka <b>buku</b> 7", "kota besar"]
    translator = load_translator(protected_model)
    assert translator.translate(sources) == [translator.translate(source) for source in sources]


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param([], id="default decoder"),
        pytest.param(["-block_ngram_repeat", 3], id="OpenNMT-py decoder"),
    ],
)
def test_command_preserves_spans_and_applies_glossary(protected_model, tmp_path, flags):
    glossary_path = toy.write_lines(tmp_path / "terms.tsv", ["kucing besar\t狮子"])
    sources = [f"saya suka kucing besar {' air '.join(SPANS)} 🎉"]
    [translation] = toy.run_translate(
        protected_model, sources, tmp_path, "-glossary", glossary_path, *flags
    )
    for span in [*SPANS, "狮子", "🎉"]:
        assert translation.count(span) == 1


def test_forced_placeholder_logs_warning(protected_model, caplog):
    source = "saya 839201 kucing"
    translator = load_translator(protected_model, beam_size=1)
    translator.translate(source)
    assert "Line 1" not in caplog.text

    placeholder_ids = translator.engine.vocabs["tgt"](list(PLACEHOLDER_TOKENS))
    translator.engine.selector.bias[placeholder_ids] -= 100
    assert "839201" in translator.translate(source)
    assert "Line 1: the model would have left out a number" in caplog.text


def test_model_without_protect_keeps_spans_or_logs_them_with_no_repair(model, caplog):
    lines = ["saya", "saya 250", "saya %s"]
    word, *translations = load_translator(model).translate(lines)
    assert translations == [f"{word} 250", f"{word} %s"]
    load_translator(model, no_repair=True).translate(lines)
    assert "Line 2: the translation does not have the same digits" in caplog.text
    assert "Line 3: the translation has lost or changed a placeholder" in caplog.text


def test_model_without_protect_rejects_glossary(model, tmp_path):
    glossary_path = toy.write_lines(tmp_path / "terms.tsv", ["saya\t我"])
    with pytest.raises(UserError, match="trained with the transform protect"):
        load_translator(model, glossary=str(glossary_path))


def test_protect_must_precede_lossless(tmp_path):
    with pytest.raises(UserError, match="directly before lossless"):
        toy.resolve_config(tmp_path, transforms=["protect", "jieba"])
