"""Translation with a memory, through the command and the Python call."""

from pathlib import Path

import pytest
import toy

from onmt_wr.decoding.engine import Origin
from onmt_wr.decoding.guidance import DEFAULT_WEIGHTS
from onmt_wr.decoding.guidance_fitting import fit_guidance_weights
from onmt_wr.decoding.loading import load_translator
from onmt_wr.memory.lookup import TranslationMemory

pytestmark = pytest.mark.usefixtures("memory_cache")


def test_command_returns_translation_of_last_memory(model):
    first = toy.write_lines("first.tsv", ["id\tzh", "saya makan\t旧的", "kota 5\t第5城"])
    second = toy.write_lines("second.tsv", ["id\tzh", "saya makan\t新的"])
    flags = ["-memory", str(first), str(second)]
    assert toy.run_translate(model, ["saya makan", "kota 7"], Path(), *flags) == ["新的", "第7城"]


def test_fuzzy_match_guides_search_and_sets_origin(model):
    # The model translates "guru" as 老师.
    path = toy.write_lines("m.tsv", ["id\tzh", "guru suka buku besar\t城市喜欢图书巨大"])
    translator = load_translator(model, memory=[path])
    translator.guidance_weights = DEFAULT_WEIGHTS._replace(share_bias=-3.0)
    [[fuzzy], [machine]] = translator.translate_n_best(["guru suka buku kota", "ikan makan air"])
    assert fuzzy.text.startswith("城市喜欢图书")
    assert (fuzzy.origin, machine.origin) == (Origin.FUZZY, Origin.MACHINE)
    assert machine.text == "金鱼吃饭河水"


def test_fit_lowers_share_of_misleading_memory(model):
    translator = load_translator(model)
    pairs = toy.generate_pairs(100, seed=7)
    wrong_pairs = [(source, target[2:] + target[:2]) for source, target in pairs]
    sources, references = zip(*toy.generate_pairs(30, seed=8), strict=True)
    biases = []
    for memory_pairs in (pairs, wrong_pairs):
        translator.memory = TranslationMemory.from_pairs(memory_pairs, ("id", "zh"))
        biases.append(fit_guidance_weights(translator, sources, references)["share_bias"])
    assert biases[1] < biases[0]


def test_other_decoder_uses_exact_matches_and_warns(model, caplog):
    path = toy.write_lines("m.tsv", ["id\tzh", "saya makan\t新的"])
    translator = load_translator(model, memory=path, block_ngram_repeat=3)
    assert "memory gives only exact matches" in caplog.text
    assert translator.translate(["saya makan", "ikan makan air"]) == ["新的", "金鱼吃饭河水"]
