"""`onmt_wr data pivot` with real models."""

import pytest
import toy


def run_pivot(from_language, to_language, output_directory, *flags):
    command = f"data pivot mono.txt --from {from_language} --to {to_language}"
    return toy.run_cli(*command.split(), "--out", output_directory, *flags)


def test_back_translation_with_checkpoint(model):
    expected_translations = dict(toy.generate_pairs(20, seed=5))
    toy.write_lines("mono.txt", ["", *expected_translations])
    run_pivot("id", "zh", "out", "--model", model)

    assert toy.read_lines("out/train.id") == list(expected_translations)
    pairs = zip(toy.read_lines("out/train.zh"), expected_translations.values(), strict=True)
    assert sum(translation == expected for translation, expected in pairs) >= 15
    with pytest.raises(SystemExit, match=r"src_lang\b.*\bzh\b.*\bid\b"):
        run_pivot("zh", "id", "reverse", "--model", model)


def test_hugging_face_engine_translates_and_drops_overlong_line():
    """Requires the `hf` extra, and downloads t5-small."""
    pytest.importorskip("transformers")
    toy.write_lines("mono.txt", ["The house is wonderful.", "x " * 490, "Thank you."])
    output = run_pivot("en", "de", "out", "--model", "google-t5/t5-small", "--beam-size", 1)
    assert toy.read_lines("out/train.en") == ["The house is wonderful.", "Thank you."]
    assert toy.read_lines("out/train.de")[0] == "Das Haus ist wunderbar."
    assert "dropped 1: empty" in output
