"""The access keys that fine-tuning learns from translated labels."""

import pytest

from onmt_wr.transforms.protection.accelerators import Accelerator, insert_accelerator
from onmt_wr.transforms.protection.access_keys import apply_access_key, learn_access_keys


@pytest.mark.parametrize(
    ("language", "target", "translation", "expected"),
    [
        ("de", "Ebene öffn_en", "Ebene öffnen", "Ebene öffn_en"),
        ("de", "Ebene öffn_en", "Laden", "Lad_en"),  # the model wrote other words
        ("zh", "打开图层(_L)", "打开图层", "打开图层(_L)"),
    ],
)
def test_learned_access_key_replaces_the_rule(language, target, translation, expected):
    access_keys = learn_access_keys([("_Open Layer", target), ("Open Layer", "Ebene öffnen")])
    source_accelerator = Accelerator("_", "O")
    accelerator = apply_access_key(source_accelerator, "_Open Layer", access_keys)
    assert insert_accelerator(translation, accelerator, language) == expected
    assert apply_access_key(source_accelerator, "_Open Image", access_keys) == source_accelerator
