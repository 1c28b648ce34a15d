"""Experiments download the catalogued corpora that they name."""

from onmt_wr.corpora import catalogue
from onmt_wr.experiments.corpora import fetch_missing_corpora
from onmt_wr.experiments.spec import ExperimentOverrides, read_experiment_spec
from onmt_wr.experiments.variants import expand_variants
from onmt_wr.files import get_bundled_path


def test_experiment_downloads_main_and_extra_corpora(monkeypatch):
    requested_corpora = []

    def record_request(name, pair, *args, **kwargs):
        requested_corpora.append((name, pair))
        return []

    monkeypatch.setattr(catalogue, "prepare_corpus", record_request)
    overrides = ExperimentOverrides(
        corpus="ted2020", pairs=["id-zh"], settings={"extra_corpora": ["iwslt2017.en-zh"]}
    )
    recipe_path = get_bundled_path("recipes/best.yaml")
    experiment = read_experiment_spec(recipe_path, overrides)
    (variant,) = expand_variants(recipe_path, experiment, overrides)
    fetch_missing_corpora(variant.settings, variant.pair, [])
    assert variant.settings["extra_corpora"] == ["data/iwslt2017.en-zh"]
    assert requested_corpora == [("ted2020", ("id", "zh")), ("iwslt2017", ("en", "zh"))]
