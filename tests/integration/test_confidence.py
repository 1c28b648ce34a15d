"""The confidence and the search for a lost negation, with a trained model."""

import pytest
import toy

from onmt_wr.decoding.bands import Band
from onmt_wr.decoding.engine import Origin
from onmt_wr.decoding.findings import FindingKind
from onmt_wr.decoding.fitted import FittedParameters
from onmt_wr.decoding.loading import load_translator
from onmt_wr.errors import UserError
from onmt_wr.lexicon.negation import NegationMarkers
from onmt_wr.lexicon.table import learn_lexicon


def test_model_without_calibration_ranks_unknown_text_below_known_text(model):
    known, blank, unknown = load_translator(model).translate_with_details(
        "saya suka ikan\n\nlorem ipsum dolor"
    )
    assert (known.text, known.origin, known.findings) == ("我们喜欢金鱼", Origin.MACHINE, ())
    assert 0 <= unknown.confidence < known.confidence <= 1
    assert (blank.text, blank.confidence, blank.band) == ("", None, Band.UNRATED)


def test_coverage_weight_requires_a_lexicon(model):
    with pytest.raises(UserError, match="coverage_weight=0.3 cannot be applied"):
        load_translator(model, coverage_weight=0.3)


def test_lost_negation_is_reported_or_restored(model, monkeypatch):
    monkeypatch.setattr("onmt_wr.decoding.coverage._LOST_NEGATION_PENALTY", 100)
    translator = load_translator(model)
    lexicon = learn_lexicon(toy.generate_pairs(50))
    # The model never gives this translation of "saya", so only the constraint can produce it.
    negation = NegationMarkers([" saya "], ["城市"])
    sources = ["saya suka ikan", "guru suka ikan"]

    translator.use_fitted_parameters(FittedParameters(lexicon, negation))
    lost, unaffected = translator.translate_with_details(sources)
    assert [finding.kind for finding in lost.findings] == [FindingKind.LOST_NEGATION]
    assert lost.band is not Band.HIGH
    assert not unaffected.findings

    translator.use_fitted_parameters(FittedParameters(lexicon, negation, coverage_weight=0))
    restored, still_unaffected = translator.translate_with_details(sources)
    assert restored.text.count("城市") == 1
    assert not restored.findings
    assert still_unaffected.text == unaffected.text
