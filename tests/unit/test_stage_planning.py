"""Planning, parsing and binding of stage graphs, without training."""

from pathlib import Path

import languages
import pytest
import toy
from languages import translate_sentence, write_corpus_directory

from onmt_wr.config.corpus_scanning import CorpusScanner
from onmt_wr.config.parsing import request
from onmt_wr.corpora.cached_translation import TranslationEngine, translate_with_cache
from onmt_wr.errors import UserError
from onmt_wr.runs.run_spec import parse_run_spec
from onmt_wr.stages import distillation, engines
from onmt_wr.stages.binding import bind_stage_settings
from onmt_wr.stages.parsing import parse_stage_graph
from onmt_wr.stages.recombination import recombine_lines
from onmt_wr.stages.results import StageResult
from onmt_wr.stages.run import build_stage_graph
from onmt_wr.stages.runner import StageRunner


def plan_graph(**overrides):
    spec = parse_run_spec(request("train", toy.build_settings(Path(), toy.LSTM, **overrides)))
    return build_stage_graph(spec.settings, StageRunner(spec, CorpusScanner()))


def get_stage_names(graph):
    return [stage.name for stage in graph.stages]


def get_entries(stage):
    return {corpus.name: corpus.entry for corpus in stage.corpora}


@pytest.fixture
def extra_corpora():
    write_corpus_directory(Path("corpus"), ["id", "zh"], 12, 0)
    return [
        write_corpus_directory(Path("en-zh"), ["en", "zh"], 300, 30, ["train"]),
        write_corpus_directory(Path("en-id"), ["en", "id"], 300, 40, ["train"]),
    ]


def test_plain_training_is_a_graph_of_one_stage():
    assert plan_graph().is_single_training


def test_languages_determine_stages_and_weights(extra_corpora):
    toy.write_lines("news.zh", languages.generate_sentences("zh", 100, 50))
    graph = plan_graph(extra_corpora=extra_corpora, monolingual="news.zh")
    translations = ["back_translation", "pivot_en-id", "pivot_en-zh"]
    assert get_stage_names(graph) == ["baseline", "helper", *translations, "joint", "finish"]
    # √(300 / 12) is 5 and √(400 / 12) is 5.77. Synthetic text counts half, and the added corpora
    # are scaled to a total of 7 times the primary weight.
    raw_weights = {
        "en-zh": 5,
        "id-en": 5,
        "back_translation": 2.887,
        "pivot_en-id": 2.5,
        "pivot_en-zh": 2.5,
    }
    expected = {
        name: 7 * weight / sum(raw_weights.values()) for name, weight in raw_weights.items()
    }
    weights = {name: entry.get("weight") for name, entry in get_entries(graph["joint"]).items()}
    assert weights == pytest.approx({"train": 1, "valid": None} | expected, abs=0.01)
    assert parse_stage_graph(graph.to_config()).to_config() == graph.to_config()


def test_more_pairs_of_the_primary_languages_need_no_helper():
    graph = plan_graph(extra_corpora=[write_corpus_directory(Path("more"), ["zh", "id"], 9, 3)])
    assert get_stage_names(graph) == ["baseline", "joint", "finish"]
    assert get_entries(graph["joint"])["id-zh"]["path_src"] == "more/train.id"


def test_pivot_needs_a_trainable_direction(extra_corpora):
    graph = plan_graph(extra_corpora=extra_corpora[:1])
    assert get_stage_names(graph) == ["baseline", "helper", "back_translation", "joint", "finish"]


def test_source_language_text_is_self_trained():
    graph = plan_graph(monolingual=toy.write_lines("a.id.txt", ["saya"]))
    assert "self_training" in get_stage_names(graph)


def test_shared_lines_create_a_bridged_corpus():
    write_corpus_directory(Path("corpus"), ["id", "zh"], 800, 0)
    graph = plan_graph(extra_corpora=write_corpus_directory(Path("extra"), ["en", "zh"], 900, 0))
    entry = get_entries(graph["helper"])["en-id"]
    assert "pivot_en-id" in get_stage_names(graph)
    expected = [translate_sentence(line, "en") for line in toy.read_lines(entry["path_tgt"])]
    assert toy.read_lines(entry["path_src"]) == expected


def test_reversed_corpus_keeps_regularization_and_prefix_on_their_sides():
    toy.write_lines("news.zh", ["我们"])
    settings = {"wr_src_prob": 0.05, "wr_tgt_prob": 0.4, "src_prefix": "<news>"}
    graph = plan_graph(monolingual="news.zh", data={"train": settings})
    entry = get_entries(graph["helper"])["train_reversed"]
    assert (entry["src_lang"], entry["path_src"]) == ("zh", "corpus/train.zh")
    assert settings.items() <= entry.items()
    assert "tgt_prefix" not in entry


@pytest.mark.parametrize(
    "overrides",
    [
        {"src_lang": False, "data": {"more": {"corpus": "norwegian"}}},
        {"data": {"more": {"corpus": "norwegian", "src_lang": False}}},
    ],
)
def test_norwegian_language_code_survives_yaml(overrides):
    graph = parse_stage_graph({"only": overrides})
    run_settings = {"src_lang": "id", "tgt_lang": "zh"}
    settings = bind_stage_settings(graph["only"], run_settings, graph, {}, Path("cache"))
    assert settings["data"]["more"]["path_src"] == "norwegian/train.no"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"monolingual": "news.txt"}, "end news.txt in .id or .zh"),
        ({"monolingual": "gone.zh"}, "cannot read gone.zh"),
        ({"monolingual": "empty.zh"}, "is empty"),
        ({"monolingual": "latin.zh"}, "latin.zh is in the Latin script"),
        ({"extra_corpora": "en-tr"}, "no new pair with id or zh: it has training text in en, tr"),
        ({"extra_corpora": "corpus"}, "no new pair"),
        ({"extra_corpora": "short"}, "unequal line counts"),
        ({"pivot_model": "google"}, "pivot_model needs one of extra_corpora"),
        ({"teacher_model": "gone.pt"}, "gone.pt is not a file"),
        ({"monolingual": "news.txt", "stages": {"a": {}}}, "cannot be combined with `stages`"),
        ({"stages": {"a": {"drop_out": 1}}}, "stage a: unknown key 'drop_out'"),
        (
            {"stages": {"a": {"train_from": "b"}, "b": {"train_from": "a"}}},
            "dependency cycle in stages: a, b",
        ),
        ({"stages": {"a": {"data": {"x": {"stage": "y"}}}}}, "y is not a stage that translates"),
        ({"stages": {"a": {"translate": "news.txt"}}}, "needs `from`"),
        ({"stages": {"../a": {}}}, "its name may have only"),
        ({"stages": {"a": {"save_model": "x"}}}, "save_model applies to the whole run"),
        ({"stages": ["a"]}, "must map each stage name"),
    ],
)
def test_invalid_plan_is_rejected_before_training(overrides, message):
    toy.write_lines("news.txt", ["我们"])
    toy.write_lines("empty.zh", [""])
    toy.write_lines("latin.zh", ["saya suka ikan"])
    write_corpus_directory(Path("en-tr"), ["en", "tr"], 5, 0)
    write_corpus_directory(Path("short"), ["en", "zh"], 5, 0)
    toy.write_lines("short/train.en", ["cat"])
    with pytest.raises(UserError, match=message):
        plan_graph(**overrides)


@pytest.mark.parametrize(("gpu", "expected_device"), [(-1, "cpu"), (0, "cuda:0")])
def test_external_translator_uses_the_device_of_the_run(monkeypatch, gpu, expected_device):
    monkeypatch.setattr(
        engines.engines, "load_hugging_face_engine", lambda *arguments, device: device
    )
    assert engines.load_external_translator("some/model", ["id", "zh"], gpu) == expected_device


def test_translation_stops_at_its_budget(tmp_path):
    texts = [f"line {number}" for number in range(2000)]
    translations = translate_with_cache(
        texts, TranslationEngine("copy", list, 100), tmp_path / "cache", 1e-9
    )
    assert list(translations) == texts[:100]


@pytest.mark.parametrize(
    ("used_seconds", "old_budget", "new_budget", "expected"),
    [
        (9, 10, 19, False),
        (9, 10, 20, True),
        (9, 10, 0, True),
        (4, 10, 99, False),
        (9, 0, 99, False),
    ],
)
def test_stage_stopped_by_its_budget_repeats_with_twice_as_much(
    used_seconds, old_budget, new_budget, expected
):
    result = StageResult(Path(), used_seconds, budget_seconds=old_budget)
    assert result.should_repeat_with(new_budget) == expected


@pytest.mark.parametrize(("minutes", "expected"), [(0, 0), (4.2, 0), (4.3, 1), (5.4, 2), (99, 4)])
def test_ensemble_size_follows_remaining_budget(minutes, expected):
    # The reverse model, the student and the translation take 2.9 models' time, plus 10%.
    assert distillation.count_affordable_models(60 * minutes, 60) == expected


def test_recombined_lines_are_new_and_join_at_a_shared_word():
    assert set(recombine_lines(["a b c", "d b e", "f"], 50)) == {"a b e", "d b c"}
    assert set(recombine_lines(["我爱你", "他爱猫"], 50)) == {"我爱猫", "他爱你"}
    assert len(recombine_lines([source for source, _ in toy.generate_pairs(50)], 7)) == 7
    assert recombine_lines([], 7) == []
