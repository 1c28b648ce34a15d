"""The `protect` transform, with explicit cases and with randomized properties."""

import json
import random
from argparse import Namespace
from itertools import product
from pathlib import Path

import pytest

from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.repetition import rank_with_repetition_penalty
from onmt_wr.errors import UserError
from onmt_wr.transforms.atoms import ATOM, atom, atom_token
from onmt_wr.transforms.escaping import escape_control_tokens
from onmt_wr.transforms.pipeline import Pipeline
from onmt_wr.transforms.protection.detection import detect_spans
from onmt_wr.transforms.protection.dice_lexicon import learn_dice_lexicon
from onmt_wr.transforms.protection.estimation import learn_protection_model
from onmt_wr.transforms.protection.glossary import Glossary, read_glossary
from onmt_wr.transforms.protection.model import read_protection_models, write_protection_models
from onmt_wr.transforms.protection.placeholders import PLACEHOLDER_TOKENS

KNOWN_CHARACTERS = "abcdefghijklmnopqrstuvwxyz 0123456789.,?:%()-<>/"
ALPHABET_PAIR = (KNOWN_CHARACTERS, "x")
SENTENCE_PAIR = ("saya membuka berkas itu, dan dia menghapus halaman", "我打开文件")
TRAINING_PAIRS = [SENTENCE_PAIR, ALPHABET_PAIR]
MODEL_PATH = Path("protect.json")


def detect_span_texts(line, training_pairs=TRAINING_PAIRS):
    return [span.text for span in detect_spans(line, learn_protection_model(training_pairs))]


def build_pipeline(training_pairs=TRAINING_PAIRS, training=False):
    write_protection_models(MODEL_PATH, {"id-zh": learn_protection_model(training_pairs)})
    opt = Namespace(protect_model=str(MODEL_PATH), src_lang="id", tgt_lang="zh", seed=-1)
    return Pipeline(["protect"], opt, training=training)


def encode_source(pipeline, line):
    [example] = pipeline.transform_examples(
        [{"src": escape_control_tokens(line).split(), "tgt": None}]
    )
    return example


def find_placeholder_names(tokens):
    return ATOM.findall(" ".join(tokens))


def find_placeholder_atoms(example):
    return [atom(name) for name in find_placeholder_names(example["src"])]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("buka https://example.com/a?b=1.", ["https://example.com/a?b=1"]),
        ("(www.example.org/a_(b)), lalu", ["www.example.org/a_(b)"]),
        ("ke nama.saya@example.co.id.", ["nama.saya@example.co.id"]),
        ("%(n)d dan %s, {a} {{ b }} ${c} %1$s", ["%(n)d", "%s", "{a}", "{{ b }}", "${c}", "%1$s"]),
        ('<a href="/x y">buka</a><br/>&amp;', ['<a href="/x y">', "</a>", "<br/>", "&amp;"]),
        ("naik 5%nya", ["5"]),
        ("1.250.000 dan 2027-03-14, 09:45.", ["1.250.000", "2027-03-14", "09:45"]),
        ("buka 👨‍👩‍👧👍🏽 dan 🇮🇩", ["👨‍👩‍👧👍🏽", "🇮🇩"]),
        ("saya, josé → 猫犬", ["josé", "→", "猫犬"]),
        ("Budi membuka iPhone, mp3 dan berkas Siti", ["Budi", "iPhone", "mp3", "Siti"]),
        ("Menghapuskan Berkas", []),
        ("minum 250 mg", ["250", "mg"]),
        ("buka Rp15.000, v1.2.3 dan mp3.", ["Rp15.000", "v1.2.3", "mp3"]),
    ],
)
def test_span_detection(line, expected):
    assert detect_span_texts(line) == expected


def test_number_is_not_protected_in_rewritten_context():
    pairs = [
        (f"{number} juta orang, {number + 10} berkas", f"{number}00万人，{number + 10}个")
        for number in (1, 2, 3)
    ]
    line = "25 juta orang dan 25 berkas"
    assert detect_span_texts(line, [*pairs, ALPHABET_PAIR]) == ["25"]
    # Two examples are not enough evidence.
    assert detect_span_texts(line, [*pairs[:2], ALPHABET_PAIR]) == ["25", "25"]


def test_words_in_angle_brackets_are_not_protected_if_corpus_translates_them():
    pairs = [("buka <berkas>", "打开<文件>")] * 3 + [ALPHABET_PAIR]
    assert detect_span_texts("<halaman> <em>buka</em> <br>", pairs) == ["<em>", "</em>", "<br>"]


def test_capitalized_noun_with_known_stem_is_not_protected():
    german_pairs = [("der Hund sieht den Garten", "the dog sees the garden"), ALPHABET_PAIR]
    assert detect_span_texts("der Gartenweg von Zoltan", german_pairs) == ["Zoltan"]


def test_dice_lexicon_pairs_words_of_spaced_and_unspaced_scripts():
    lexicon = {"berkas": "文件", "halaman": "页面", "buka": "打开", "hapus": "删除"}
    pairs = [
        (f"{verb} {noun}", lexicon[verb] + lexicon[noun])
        for verb, noun in product(["buka", "hapus"], ["berkas", "halaman"])
    ]
    assert learn_dice_lexicon(pairs * 2) == lexicon


def test_each_span_is_restored_once_for_any_model_output():
    pipeline = build_pipeline()
    random_generator = random.Random(1)
    all_spans = ["%(a)s", "{b}", "<i>", "</i>", "https://x.org/é", "me@x.org", "🎉", "Ω", "839201"]
    all_spans += ["7.5", "<s>", "Budi", "%d"]
    other_outputs = [atom("word_0"), atom("num_1"), "文件", "%s", "{x}", " "]
    for _ in range(300):
        spans = random_generator.sample(all_spans, random_generator.randint(1, len(all_spans)))
        line = " ".join(f"{span} {random_generator.choice(['dan', 'itu,'])}" for span in spans)
        example = encode_source(pipeline, line)
        possible_outputs = find_placeholder_atoms(example) + other_outputs
        output = random_generator.choices(possible_outputs, k=random_generator.randint(0, 20))
        translation = pipeline.restore_text("".join(output), example)
        for span in spans:
            assert translation.count(span) == 1, (line, translation)
        assert "%s" not in translation
        assert "{x}" not in translation
        assert "8392017" not in translation  # two adjacent numbers must not merge


@pytest.mark.parametrize(
    ("text", "expected_spans"),
    [
        ("30%", ["30%"]),
        ("12,5 % dan 4‰", ["12.5 %", "4‰"]),
        ("30% 40%", ["30%", "40%"]),
        ("$30 dan 7 €", ["$30", "7 €"]),
        ("2 $30", ["2", "$30"]),
        ("2 € 30", ["2", "€", "30"]),
        ("25°C", ["25°C"]),
        ("250 mg", ["250 mg"]),
        ("%d € dan 3 → 4", ["%d", "€", "3", "→", "4"]),
    ],
)
def test_unknown_sign_is_merged_with_its_number(text, expected_spans):
    pipeline = build_pipeline([SENTENCE_PAIR, (KNOWN_CHARACTERS.replace("%", ""), "x")])
    for line in (f"buka {text} itu", f"{text} itu", f"buka {text}"):
        example = encode_source(pipeline, line)
        output = "和".join(reversed(find_placeholder_atoms(example)))
        translation = pipeline.restore_text(output, example)
        assert sorted(translation.split("和")) == sorted(expected_spans), line


def test_name_and_quantity_each_get_one_placeholder():
    example = encode_source(build_pipeline(), "dan Budi Hartono itu 250 mg")
    texts = [placeholder.text for placeholder in example["protected"].placeholders]
    assert texts == ["Budi Hartono", "250 mg"]


def test_positional_specifiers_and_tags_keep_their_order():
    pipeline = build_pipeline()
    example = encode_source(pipeline, "buka <b>%s</b> dan %d itu")
    tag_name, string_name, _, number_name = find_placeholder_names(example["src"])
    output = f"{atom(number_name)}和{atom(tag_name)}{atom(string_name)}{atom(tag_name)}"
    assert pipeline.restore_text(output, example) == "%s和<b>%d</b>"
    assert example["protected"].get_order_constraints() == [
        (atom_token(string_name), atom_token(number_name))
    ]


def test_line_without_words_is_copied():
    pipeline = build_pipeline()
    assert (
        pipeline.restore_text("文件", encode_source(pipeline, "%s: 12 (Budi)")) == "%s: 12 (Budi)"
    )


def test_leading_and_trailing_symbols_bypass_model():
    pipeline = build_pipeline()
    example = encode_source(pipeline, "🎉 buka berkas!")
    assert example["src"] == ["buka", "berkas"]
    assert pipeline.restore_text("打开文件", example) == "🎉 打开文件!"


def test_training_replaces_only_spans_that_target_copies():
    pipeline = build_pipeline(training=True)
    [(source, target)] = pipeline.transform_pairs([("buka 12 dan 7 {a}", "{a}打开七和12")])
    number_name, word_name = find_placeholder_names(source)
    assert source == ["buka", atom(number_name), "dan", "7", atom(word_name)]
    assert target == [f"{atom(word_name)}打开七和{atom(number_name)}"]


def test_corpus_without_spans_gets_examples_of_every_placeholder():
    lexicon = {
        f"kata{first}{second}": f"word{second}{first}"
        for first, second in product("abcdef", "ghij")
    }
    random_generator = random.Random(0)
    pairs = []
    for _ in range(600):
        source_words = random_generator.sample(sorted(lexicon), 4)
        target_words = [lexicon[word] for word in reversed(source_words)]
        pairs.append((" ".join(source_words), " ".join(target_words)))

    used_names = set()
    for source, target in build_pipeline(pairs, training=True).transform_pairs(pairs):
        source_names = find_placeholder_names(source)
        assert sorted(source_names) == sorted(find_placeholder_names(target))
        used_names.update(source_names)
    assert {atom_token(name) for name in used_names} == set(PLACEHOLDER_TOKENS)


def test_merged_model_knows_fine_tuning_words():
    old_model = learn_protection_model(TRAINING_PAIRS)
    new_model = learn_protection_model([("Demam", "发烧")])
    merged_model = old_model.merge_with(new_model)
    assert detect_spans("buka Demam", old_model)
    assert not detect_spans("buka Demam", merged_model)
    assert merged_model.merge_with(new_model) == merged_model


def test_model_file_keeps_its_keys():
    model = learn_protection_model([("a 1", "b 1")])
    write_protection_models(MODEL_PATH, {"id-zh": model})
    expected = {
        "format": 1,
        "lines": 1,
        "examples": {"mark": 0, "num": 1, "word": 0},
        "characters": [" ", "1", "A", "a"],
        "words": ["a"],
        "rewritten": [],
        "separators": {},
        "capitalises_nouns": False,
        "is_unspaced": False,
        "lexicon": {},
        "style": {"is_lower_case": True, "marks": {}},
        "direction": "id-zh",
        "others": {},
    }
    # Cache keys hash the file, so the order of the keys matters too.
    assert json.dumps(json.loads(MODEL_PATH.read_bytes())) == json.dumps(expected)
    assert read_protection_models(MODEL_PATH) == {"id-zh": model}

    for newer_key in ("style", "direction", "others"):
        del expected[newer_key]
    MODEL_PATH.write_text(json.dumps(expected))
    assert read_protection_models(MODEL_PATH)[""].source_style is None


def test_glossary_matches_whole_words_and_prefers_longest_term():
    glossary = Glossary(
        [("berkas", "A"), ("berkas sumber", "B"), ("IT", "C"), ("文件", "D"), ("org", "E")]
    )
    line = "Berkas sumber, berkasnya, it, IT, 源文件名, me@x.org berkas"
    detected_spans = detect_spans(line, learn_protection_model(TRAINING_PAIRS))
    spans = glossary.add_term_spans(detected_spans, line)
    assert [span.text for span in spans if span.text.isascii()] == ["B", "C", "me@x.org", "A"]
    assert [span.text for span in glossary.add_term_spans([], "源文件名")] == ["D"]


@pytest.mark.parametrize(
    ("file_name", "contents"),
    [
        ("terms.tsv", "berkas\t档案\n"),
        ("terms.tsv", "\ufeffzh\tid\r\n档案\tberkas\r\n\r\n"),
        ("terms.txt", "berkas \t档案\n"),
        ("terms.csv", 'source;target\n"berkas";档案\n'),
    ],
)
def test_glossary_file_formats(file_name, contents):
    Path(file_name).write_bytes(contents.encode())
    assert read_glossary(file_name, ["id", "zh"]).translations == {"berkas": "档案"}


@pytest.mark.parametrize(
    ("contents", "encoding", "message"),
    [
        ("berkas\t文件\nberkas\t档案\n", "utf-8", "as 文件 and as 档案"),
        ("berkas\t文件\nhalaman\t\n", "utf-8", "empty column in the row of halaman"),
        ("berkas 文件\n", "utf-8", "first column"),
        ("berkas\t文件\n", "utf-16", "save it as UTF-8"),
    ],
)
def test_invalid_glossary_is_rejected(contents, encoding, message):
    Path("terms.tsv").write_bytes(contents.encode(encoding))
    with pytest.raises(UserError, match=message) as error:
        read_glossary("terms.tsv", ["id", "zh"])
    assert "--" not in str(error.value)  # the options of corpus import do not apply here


def test_repetition_is_penalized_only_for_short_source_without_repetition():
    hypotheses = [
        Hypothesis("工 作 工 作", -0.5),
        Hypothesis("谢 谢", -0.9),
        Hypothesis("工 作", -1.0),
    ]
    ranked_texts = [
        hypothesis.text for hypothesis in rank_with_repetition_penalty(hypotheses, ["kerja"])
    ]
    assert ranked_texts == ["谢 谢", "工 作", "工 作 工 作"]
    assert rank_with_repetition_penalty(hypotheses, ["kerja", "kerja"]) == hypotheses
    assert rank_with_repetition_penalty(hypotheses, list("abcdefghi")) == hypotheses
