"""Detection of the scripts of a checkpoint's training text and of an input line."""

from argparse import Namespace

from onmt_wr.decoding.scripts import infer_source_scripts
from onmt_wr.text.scripts import find_unsupported_script

VOCABULARY = ["<unk>", "<0xD0>", "｟up｠", "мир", "好", "α"]


def test_source_scripts_exclude_special_and_rare_tokens():
    model_opt = Namespace(onmt_wr={"counts": {"src": [9, 900, 900, 500, 0, 1]}})
    assert infer_source_scripts(VOCABULARY, model_opt) == {"CYRILLIC"}


def test_source_scripts_without_counts_include_all_tokens():
    assert infer_source_scripts(VOCABULARY, Namespace()) == {"CYRILLIC", "CJK", "GREEK"}


def test_source_scripts_of_shared_vocabulary_exclude_target_script():
    model_opt = Namespace(share_vocab=True, src_lang="ru", tgt_lang="zh")
    assert infer_source_scripts(VOCABULARY, model_opt) == {"CYRILLIC", "GREEK"}


def test_unsupported_script_ignores_markup_and_urls():
    scripts = frozenset({"CYRILLIC"})
    assert find_unsupported_script("hello", scripts) == "Latin"
    assert find_unsupported_script("мир %(name)s https://example.com 12 🎉", scripts) is None
