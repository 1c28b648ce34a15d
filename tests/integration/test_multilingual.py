"""One model for several language pairs."""

import json
from pathlib import Path

import languages
import pytest
import toy
import yaml
from languages import SMALL_MODEL_SETTINGS, translate_sentence, write_corpus_directory
from servers import serve_registry

from onmt_wr.commands.server import load_registry
from onmt_wr.datasets.training_text import load_training_corpora
from onmt_wr.decoding.loading import load_translator
from onmt_wr.decoding.search import BeamSearchEngine
from onmt_wr.errors import UserError

SENTENCE = "kucing makan ikan"


def write_two_corpora(root):
    return [
        write_corpus_directory(root / "id-zh", ["id", "zh"], 400, 10),
        write_corpus_directory(root / "id-en", ["id", "en"], 100, 20),
    ]


@pytest.fixture(scope="module")
def joint_model(tmp_path_factory):
    root = tmp_path_factory.mktemp("joint")
    settings = SMALL_MODEL_SETTINGS | {
        "corpus": write_two_corpora(root),
        "src_lang": None,
        "tgt_lang": None,
        "both_directions": True,
        "hidden_size": 64,
        "train_steps": 450,
        "valid_metrics": ["chrF"],
    }
    return toy.run_train(root, toy.LSTM, **settings) / "model_best.pt"


@pytest.mark.parametrize("language", ["zh", "en"])
def test_language_options_select_the_direction(joint_model, tmp_path, language):
    expected = translate_sentence(SENTENCE, language)
    assert toy.run_translate(joint_model, [SENTENCE], tmp_path, "-tgt_lang", language) == [expected]
    translator = load_translator(joint_model, src_lang=language)
    assert translator.translate(expected) == SENTENCE
    assert isinstance(translator.engine, BeamSearchEngine)
    assert translator.target_language == "id"


def test_regional_code_selects_its_language(joint_model):
    assert load_translator(joint_model, tgt_lang="zh-CN").translate(SENTENCE) == translate_sentence(
        SENTENCE, "zh"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "tgt_lang is required .*valid values: en, zh"),
        ({"tgt_lang": "id"}, "src_lang is required .*valid values: en, zh"),
        (
            {"tgt_lang": "tr"},
            "tgt_lang=tr is not a language of this checkpoint; valid values: en, id, zh",
        ),
        ({"src_lang": "en", "tgt_lang": "zh"}, "not trained on en-zh; valid pairs: id-zh"),
    ],
)
def test_ambiguous_or_untrained_direction_is_rejected(joint_model, settings, message):
    with pytest.raises(UserError, match=message):
        load_translator(joint_model, **settings)


def test_server_translates_in_the_direction_of_each_item(joint_model):
    chinese, english = (translate_sentence(SENTENCE, language) for language in ("zh", "en"))
    toy.write_lines("terms.tsv", ["ikan\t鲤鱼"])
    flags = ["--tgt_lang", "zh", "--glossary", "terms.tsv"]
    with serve_registry(load_registry(str(joint_model), flags)) as client:
        items = [
            {"src": SENTENCE},
            {"src": SENTENCE, "tgt_lang": "en-GB"},
            {"src": chinese, "src_lang": "zh"},
        ]
        with_term, *others = [result["tgt"] for result in client.translate_items(items)]
        assert "鲤鱼" in with_term
        assert others == [english, SENTENCE]


def test_server_without_default_direction_requires_a_trained_one(joint_model):
    with serve_registry(load_registry(str(joint_model), [])) as client:
        for route, body, expected_message in [
            ("translate", [{"src": "air"}], "tgt_lang is required"),
            ("translate", [{"src": "air", "tgt_lang": "id"}], "src_lang is required"),
            ("translate", [{"src": "a", "src_lang": "en", "tgt_lang": "zh"}], "translate en to zh"),
            ("/translate", {"q": "air", "source": "auto", "target": "id"}, "ambiguous"),
        ]:
            status, response = client.send_request(route, body)
            assert status == 400
            assert expected_message in response["error"]
        _, response = client.send_request("/translate", {"q": SENTENCE, "target": "en"})
        assert response["translatedText"] == translate_sentence(SENTENCE, "en")


def test_each_direction_is_validated(joint_model):
    (record,) = toy.read_metrics(joint_model.parent, "valid")
    scores = [record[f"dev_{pair}/chrF"] for pair in ("id-zh", "zh-id", "id-en", "en-id")]
    assert record["chrF"] == pytest.approx(sum(scores) / 4, abs=1e-3)


def test_fine_tuning_on_one_pair_retains_the_others(joint_model, tmp_path):
    model_path = (
        toy.run_train(tmp_path, toy.LSTM, **SMALL_MODEL_SETTINGS, train_from=str(joint_model))
        / "model_best.pt"
    )
    assert load_translator(model_path).translate(SENTENCE) == translate_sentence(SENTENCE, "zh")
    assert load_translator(model_path, tgt_lang="en").translate(SENTENCE) == translate_sentence(
        SENTENCE, "en"
    )


@pytest.mark.parametrize(("temperature", "expected"), [(None, [2 / 3, 1 / 3]), (1, [0.8, 0.2])])
def test_small_corpus_is_upsampled(tmp_path, temperature, expected):
    directories = write_two_corpora(tmp_path)
    config = toy.resolve_config(
        tmp_path, tgt_lang=None, corpus=directories, sampling_temperature=temperature
    )
    assert [corpus.spec.weight for corpus in config.corpora] == pytest.approx(expected, abs=1e-5)


def test_corpus_drops_only_the_test_lines_of_other_corpora(tmp_path):
    directories = write_two_corpora(tmp_path)
    letters_by_split = {
        "id-zh/train": "abc",
        "id-zh/test": "b",
        "id-en/train": "bcd",
        "id-en/test": "a",
    }
    for split, letters in letters_by_split.items():
        for language in Path(split).parent.name.split("-"):
            toy.write_lines(f"{split}.{language}", [f"{language} {letter}" for letter in letters])
    first, second = load_training_corpora(
        toy.resolve_config(tmp_path, corpus=directories, tgt_lang=None)
    )
    assert [source for source, _ in first.read_pairs()] == ["id b", "id c"]
    assert [source for source, _ in second.read_pairs()] == ["id c", "id d"]


def test_each_direction_has_its_own_number_format(tmp_path):
    directories = write_two_corpora(tmp_path)
    separators = {"id": ",", "zh": ",", "en": "."}
    for directory in directories:
        for language in Path(directory).name.split("-"):
            lines = languages.generate_sentences(language, 50, 1)
            lines.extend(
                f"{translate_sentence('ikan', language)} {number}{separators[language]}5"
                for number in range(20)
            )
            toy.write_lines(f"{directory}/train.{language}", lines)
    model_path = (
        toy.run_train(tmp_path, toy.LSTM, **SMALL_MODEL_SETTINGS, corpus=directories, tgt_lang=None)
        / "model_best.pt"
    )
    assert "73,5" in load_translator(model_path, tgt_lang="zh").translate("ikan 73,5")
    assert "73.5" in load_translator(model_path, tgt_lang="en").translate("ikan 73,5")


def test_both_directions_keep_the_encoding_of_each_file(tmp_path):
    for path in toy.write_corpus(tmp_path / "corpus").glob("*.zh"):
        path.write_bytes(path.read_text("utf-8").encode("gbk"))
    forward, backward = load_training_corpora(
        toy.resolve_config(tmp_path, both_directions=True, tgt_encoding="gbk")
    )
    source, target = toy.generate_pairs(1)[0]
    assert next(forward.read_pairs()) == (source, target)
    assert next(backward.read_pairs()) == (target, source)


def run_joint_experiment(system):
    spec = {
        "recipe": "config.yaml",
        "pairs": ["id-zh", "id-en"],
        "corpus": "{pair}",
        "systems": {"joint": system},
    }
    Path("x.yaml").write_text(yaml.safe_dump(spec))
    toy.run_cli("run", "x.yaml")
    cells = json.loads(Path("runs/x/results.json").read_text())["cells"]
    return dict(zip(("zh", "en"), cells, strict=True))


@pytest.mark.usefixtures("forked_workers", "without_figures")
@pytest.mark.slow
def test_joint_system_trains_once_and_is_finished_on_each_pair(tmp_path):
    write_two_corpora(tmp_path)
    toy.write_config(tmp_path, toy.LSTM, **SMALL_MODEL_SETTINGS, train_steps=12)
    cells = run_joint_experiment({"joint": True})
    (model_path,) = Path().glob("runs/x/cells/*/*/model_best.pt")
    for language, cell in cells.items():
        assert (cell["steps"], cell["human_pairs"]) == (12, 500)
        (output_path,) = Path("runs/x", cell["folder"]).glob("test.*.txt")
        expected = load_translator(model_path, tgt_lang=language).translate(
            toy.read_lines(f"id-{language}/test.id")
        )
        assert toy.read_lines(output_path) == expected
    assert "All pairs, test" in Path("runs/x/tables/overview.md").read_text()
    assert "One seed." in Path("runs/x/tables/overview.tex").read_text()
    assert "Hardware: " in Path("runs/x/tables/time.tex").read_text().split(r"\caption")[1]

    modification_time = model_path.stat().st_mtime_ns
    cells = run_joint_experiment({"joint": True, "finish": {"train_steps": 3}})
    assert model_path.stat().st_mtime_ns == modification_time
    for language, cell in cells.items():
        directory = Path("runs/x", cell["folder"])
        assert cell["human_pairs"] == 500
        assert toy.read_metrics(directory, "train")[-1]["step"] == 3
        translation_config = yaml.safe_load((directory / "translate.yaml").read_text())
        assert Path(translation_config["model"]) == directory / "model_best.pt"
        training_config = yaml.safe_load((directory / "model.config.yaml").read_text())
        assert (training_config["tgt_lang"], training_config["replay"]) == (language, 0)
