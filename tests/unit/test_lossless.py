"""The `lossless` transform restores every line exactly, with any vocabulary."""

import json
import random
import re
import unicodedata
from argparse import Namespace
from collections import Counter
from pathlib import Path

import pyonmttok
import pytest
import toy

from onmt_wr.datasets.vocabulary import read_vocabulary, write_vocabulary
from onmt_wr.errors import UserError
from onmt_wr.text.lines import normalize_text
from onmt_wr.transforms.atoms import atom
from onmt_wr.transforms.escaping import escape_control_tokens
from onmt_wr.transforms.learning import get_model_files
from onmt_wr.transforms.lossless_detokenizer import join_tokens
from onmt_wr.transforms.lossless_tokens import SPECIAL_TOKENS
from onmt_wr.transforms.pipeline import Pipeline

TEXT_DIRECTORY = Path(__file__).parents[1] / "text"
SAMPLE_LINES = [
    *toy.read_lines(TEXT_DIRECTORY / "en.txt"),
    *toy.read_lines(TEXT_DIRECTORY / "zh.txt"),
    *toy.read_lines(TEXT_DIRECTORY / "other.txt"),
]
TRAINING_LINES = [
    "The cat saw Tom, and the NASA cat sat.",
    "A cat is in it: 我用猫。",
    "It saw 12.",
] * 3
EDGE_CASE_FRAGMENTS = [
    # Characters that tokenizers reserve, and letters with irregular case mappings.
    *"￭￨｟｠％▁■│ßẞİıIiǅǆǄΣσςŉǰﬁµÅKªᾈᾳ",
    # Control, format and combining characters.
    *"\x01\x1b\x7f\x80\xad\u200b\u200d\u202e\ufe0f\ufffd\U0010ffff\u0301\u0307\u030c\u0345",
    *".?!,:\"'“(-<>‹›′ ",
    *["我用", "用猫"],
    *"我，。１Ａあ한ก😀𠀀12²",
    # Text that looks like a special token.
    *["<unk>", "</s>", "<s>", "<blank>", "‹unk›", "‹unk′›", "｟newline｠", "｟x｠", "％0020"],
    *["</w>", "<cap>", "<space>", "<0x41>", "averyunlikelytoken0", "#version:", atom("x")],
    # Sentence boundaries, and words in different cases.
    *[". ", ", “", "cat", "Cat", "CAT", "cAt", "Tom", "tom", "NASA", "Nasa", "ΟΔΟΣ", "J\u030c"],
    "ab" * 40,
    *[" "] * 15,
]
CODE_POINT_RANGES = [range(0x250), range(0xD800), range(0xE000, 0x20000)]


def generate_fragment(random_generator):
    if random_generator.random() < 0.85:
        return random_generator.choice(EDGE_CASE_FRAGMENTS)
    code_points = random_generator.choice(CODE_POINT_RANGES)
    return chr(random_generator.choice(code_points))


def generate_random_lines(seed, count):
    random_generator = random.Random(seed)
    lines = []
    for _ in range(count):
        fragment_count = random_generator.randint(1, 12)
        line = normalize_text(
            "".join(generate_fragment(random_generator) for _ in range(fragment_count))
        )
        if line:
            lines.append(line)
    return lines


def learn_model(source_lines, target_lines=None, language="en", **overrides):
    """Learn a model in the working directory, and return the options that load it."""
    defaults = {
        "lossless_model": "lossless",
        "lossless_chinese": "characters",
        "src_lang": language,
        "tgt_lang": language,
        "learn_subwords_size": 100,
        "src_subword_size": 0,
        "tgt_subword_size": 0,
        "share_vocab": True,
        "seed": -1,
    }
    opt = Namespace(**defaults | overrides)
    lines_by_side = {"src": source_lines, "tgt": target_lines or source_lines}
    [model_file] = get_model_files("lossless", opt)
    model_file.learn(lines_by_side.get, Path(opt.lossless_model))
    return opt


def build_vocabulary(tokens):
    special_tokens = ["<unk>", *sorted(SPECIAL_TOKENS)]
    vocabulary = pyonmttok.build_vocab_from_tokens(tokens, special_tokens=special_tokens)
    vocabulary.default_id = 0
    return vocabulary


def build_pipeline(opt, vocabulary=None):
    vocabs = None if vocabulary is None else {"src": vocabulary, "tgt": vocabulary}
    return Pipeline(["lossless"], opt, vocabs=vocabs)


def tokenize_lines(pipeline, lines):
    sentence_pairs = [("", escape_control_tokens(line)) for line in lines]
    return [target_tokens for _, target_tokens in pipeline.transform_pairs(sentence_pairs)]


def tokenize_line(pipeline, line):
    """Return the target tokens of `line`, joined by spaces."""
    [tokens] = tokenize_lines(pipeline, [line])
    return " ".join(tokens)


@pytest.mark.parametrize(
    ("language", "chinese", "seed"), [("en", "characters", 2), ("tr", "words", 3)]
)
@pytest.mark.parametrize(
    "training_lines",
    [
        pytest.param(TRAINING_LINES, id="plain"),
        pytest.param(TRAINING_LINES * 40 + generate_random_lines(1, 300), id="edge cases"),
        pytest.param(["a"], id="one letter"),
    ],
)
def test_lines_round_trip_through_vocabulary_ids(language, chinese, seed, training_lines):
    escaped_lines = [escape_control_tokens(line) for line in training_lines]
    opt = learn_model(escaped_lines, language=language, lossless_chinese=chinese)
    pipeline = build_pipeline(opt)
    training_tokens = tokenize_lines(pipeline, training_lines)
    assert [pipeline.restore_text(" ".join(tokens)) for tokens in training_tokens] == training_lines

    token_counts = Counter()
    for tokens in training_tokens:
        token_counts.update(tokens)
    write_vocabulary(Path("vocab"), token_counts)
    assert set(read_vocabulary("vocab")) == set(token_counts)

    vocabulary = build_vocabulary(read_vocabulary("vocab"))
    pipeline = build_pipeline(opt, vocabulary)
    assert tokenize_lines(pipeline, training_lines) == training_tokens
    unseen_lines = SAMPLE_LINES + generate_random_lines(seed, 500)
    for line, tokens in zip(unseen_lines, tokenize_lines(pipeline, unseen_lines), strict=True):
        decoded_tokens = [vocabulary.lookup_index(token_id) for token_id in vocabulary(tokens)]
        assert pipeline.restore_text(" ".join(decoded_tokens)) == line


@pytest.mark.parametrize(
    ("line", "expected_tokens"),
    [
        ("The cat saw Tom.", "the cat saw Tom ￭."),
        ("the Cat, THE tom", "<keep> the <cap> cat ￭, <upper> the <lower> Tom"),
        ('It sat. "The cAt!"', 'it sat ￭. "￭ the c￭ A￭ t ￭! ￭"'),
        ("%s is NASA's", "%￭ s is NASA ￭'￭ s"),
        ("我用cat12， 用 Tom。", "我 用 cat ￭12 ， <space> 用 <space> Tom 。"),
        ("A￭ <s>", "a￭ <0xEF> <0xBF> <0xAD> ‹￭ s ￭›"),
    ],
)
def test_tokens_match_existing_checkpoints(line, expected_tokens):
    pipeline = build_pipeline(learn_model(TRAINING_LINES))
    assert tokenize_line(pipeline, line) == expected_tokens


def test_model_file_keeps_its_keys():
    opt = learn_model(TRAINING_LINES)
    contents = json.loads(Path(opt.lossless_model).read_bytes())
    assert list(contents) == ["format", "uses_jieba", "src", "tgt"]
    assert list(contents["src"]) == ["casing", "merges"]
    assert contents["src"]["casing"] == {
        "language": "en",
        "capitalize": True,
        "forms": {"tom": "Tom", "nasa": "NASA"},
    }


def test_unknown_token_is_decomposed_into_longest_known_tokens():
    vocabulary = build_vocabulary(["ca￭", "c￭", "a￭", "t", "."])
    pipeline = build_pipeline(learn_model(TRAINING_LINES), vocabulary)
    assert tokenize_line(pipeline, "Cat. 猫") == "ca￭ t ￭ . <space> <0xE7> <0x8C> <0xAB>"


def test_chinese_word_segmentation():
    opt = learn_model(["我来到清华大学。"] * 3, lossless_chinese="words")
    assert tokenize_line(build_pipeline(opt), "我来到清华大学") == "我 来到 清华大学"
    pipeline = build_pipeline(opt, build_vocabulary(["清华", "大", "学"]))
    assert tokenize_line(pipeline, "清华大学") == "清华 大 学"


def test_turkish_capitalized_words_share_lowercase_tokens():
    pipeline = build_pipeline(learn_model(["Bu iyi ırmak"] * 3, language="tr"))
    assert tokenize_line(pipeline, "İyi Irmak İYİ") == "iyi <cap> ırmak <upper> iyi"


@pytest.mark.parametrize(
    ("share_vocab", "expected_source"), [(True, ["cat", "dog"]), (False, ["cat", "d￭", "o￭", "g"])]
)
def test_sides_share_merges_only_with_shared_vocabulary(share_vocab, expected_source):
    pipeline = build_pipeline(learn_model(["cat"] * 3, ["dog"] * 3, share_vocab=share_vocab))
    assert list(pipeline.transform_pairs([("cat dog", "dog")])) == [(expected_source, ["dog"])]


def test_atom_is_one_token_and_keeps_its_spacing():
    pipeline = build_pipeline(learn_model(TRAINING_LINES))
    url_atom = atom("url_1")
    assert tokenize_line(pipeline, f"The cat{url_atom}, {url_atom}{url_atom}我") == (
        "the cat￭ ｟url_1｠ ￭, ｟url_1｠ ￭ ｟url_1｠ 我"
    )
    [transform] = pipeline.transforms
    random_generator = random.Random(1)
    for line in generate_random_lines(3, 300):
        position = random_generator.randint(0, len(line))
        text = line[:position] + url_atom + line[position:]
        tokens = transform.transform_tokens(text.split(), "tgt")
        assert tokens.count("｟url_1｠") == 1
        assert transform.restore_text(" ".join(tokens)) == text


def test_input_and_byte_tokens_cannot_produce_atom():
    pipeline = build_pipeline(learn_model(TRAINING_LINES))
    assert "｟url_1｠" not in tokenize_line(pipeline, normalize_text(f"{atom('url_1')} ｟url_1｠"))
    [transform] = pipeline.transforms
    delimiter_bytes = "<0xEF> <0xBB> <0xBF>"
    assert transform.restore_text(f"{delimiter_bytes} ￭ a￭ {delimiter_bytes}") == "A"


def test_arbitrary_tokens_detokenize_to_clean_text():
    pipeline = build_pipeline(learn_model(TRAINING_LINES))
    control_tokens = [
        "<unk>",
        "<s>",
        "</s>",
        "<blank>",
        "<2zh>",
        "averyunlikelytoken0",
        "｟url_1｠",
    ]
    marker_tokens = ["<cap>", "<keep>", "<upper>", "<lower>", "<space>", "￭", "￭￭"]
    byte_tokens = ["<0xE7>", "<0x8C>", "<0x0A>", "<0x1D>"]
    text_tokens = ["cat", "ca￭", "￭.", "￭.￭", "我"]
    all_tokens = control_tokens + marker_tokens + byte_tokens + text_tokens
    random_generator = random.Random(1)
    for _ in range(1000):
        tokens = random_generator.choices(all_tokens, k=random_generator.randint(0, 8))
        text = pipeline.restore_text(" ".join(tokens))
        expected = "".join(token.strip("￭") for token in tokens if token in text_tokens)
        # The byte tokens can form a valid character from U+7300 to U+733F.
        assert re.sub("[ \u7300-\u733f]", "", text).lower() == expected
        assert text == " ".join(text.split())
        assert unicodedata.is_normalized("NFC", text)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('{"format": 2}', "lossless_model=lossless has format 2.*upgrade onmt_wr"),
        ("[]", "lossless_model=lossless is not a model file"),
    ],
)
def test_unsupported_model_file_is_rejected(contents, message):
    opt = learn_model(TRAINING_LINES)
    toy.write_lines(opt.lossless_model, [contents])
    with pytest.raises(UserError, match=message):
        build_pipeline(opt)


def test_nul_byte_token_is_not_written():
    # A file that contains NUL is rejected as input, so no translation may contain it.
    assert join_tokens(["<0x41>", "<0x00>", "<0x42>"]) == join_tokens(["<0x41>", "<0x42>"])
