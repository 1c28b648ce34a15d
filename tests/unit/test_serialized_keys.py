"""The keys under which cleaning options and scores are stored in JSON files."""

from onmt_wr.corpora.cleaning import CleaningOptions
from onmt_wr.evaluation.significance import SystemResult


def test_cleaning_keys_match_stored_format():
    assert CleaningOptions(500, 2.0, True, False, 40, 7).to_dict() == {
        "max_characters": 500,
        "max_ratio": 2.0,
        "simplify": True,
        "drop_copies": False,
        "held_out": 40,
        "seed": 7,
    }


def test_system_result_keys_match_stored_format():
    result = SystemResult([9.0, 11.0], 10.0, 1.4, 0.8, 2.5, 0.01, 0.02, 0.03, 0.04, "better")
    assert result.to_dict() == {
        "scores": [9.0, 11.0],
        "mean": 10.0,
        "deviation": 1.4,
        "interval": 0.8,
        "gain": 2.5,
        "p_sentences": 0.01,
        "p_sacrebleu": 0.02,
        "p_seeds": 0.03,
        "p": 0.04,
        "verdict": "better",
        "degenerate": False,
    }
