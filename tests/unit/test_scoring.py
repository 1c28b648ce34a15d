"""Score analysis, p-value correction and table rendering, on manually computed examples."""

import csv
import io

import pytest

from onmt_wr.evaluation import analysis
from onmt_wr.evaluation.scoring import build_scorers
from onmt_wr.evaluation.significance import apply_holm_correction
from onmt_wr.evaluation.tables import Table, build_score_table


def test_holm_correction():
    assert apply_holm_correction([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_repetition_mask_flags_repeated_words_and_phrases_but_not_punctuation():
    mask = analysis.compute_repetition_mask(list("aabcbcd.."))
    assert mask == [False, True, False, False, True, True, False, False, False]


def test_repetition_segments_include_spaces():
    segments = analysis.mark_repetitions("çok çok iyi", "tr")
    assert segments == [("çok", False), (" ", False), ("çok", True), (" ", False), ("iyi", False)]


def test_scores_are_bucketed_by_source_length():
    references = ["a b c d", "e f g h", "i j k l"]
    scorer = build_scorers([references], "en")["BLEU"]
    statistics = {"system": [scorer.compute_statistics([*references[:2], "no"])]}
    sources = ["w " * 10, "w", "w " * 11]
    assert analysis.score_by_source_length(sources, "id", scorer, statistics) == [
        {"words": "1–10", "sentences": 2, "scores": {"system": pytest.approx(100)}},
        {"words": "11–20", "sentences": 1, "scores": {"system": 0}},
    ]


def test_cells_are_escaped_in_every_format():
    rows = [["=1+1"], ["-0.50"], ["<b>a|b</b> [x](y)"], ["\\input{x} 5% a_b"]]
    table = Table("", "", ["heading"], rows)
    csv_rows = list(csv.reader(io.StringIO(table.to_csv().removeprefix("\ufeff"))))
    assert csv_rows[1:4] == [["'=1+1"], ["-0.50"], ["<b>a|b</b> [x](y)"]]
    assert r"| &lt;b&gt;a\|b&lt;/b&gt; \[x\](y) |" in table.to_markdown()
    assert r"\textbackslash{}input\{x\} 5\% a\_b \\" in table.to_latex()


def test_latex_table_marks_best_score_and_significance():
    common_fields = {"scores": [0, 0], "deviation": 0.1}
    results = {
        "a": common_fields | {"mean": 9.5, "gain": None, "p": None, "verdict": "baseline"},
        "b": common_fields | {"mean": 11, "gain": 1.5, "p": 0.01, "verdict": "better"},
    }
    latex = build_score_table(
        "name", "Title", {"BLEU": results}, {"BLEU": "nrefs:1|tok:zh"}
    ).to_latex()
    assert latex.splitlines()[2:9] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"System & Seeds & BLEU \\",
        r"\midrule",
        r"a & 2 & 9.50 $\pm$ 0.10 \\",
        r"b & 2 & {\fontseries{b}\selectfont 11.00 $\pm$ 0.10}\rlap{$^{\uparrow}$} \\",
        r"\bottomrule",
    ]
    assert r"\caption{Title. " in latex
    assert r"BLEU: nrefs:1\textbar{}\allowbreak{}tok:zh" in latex
