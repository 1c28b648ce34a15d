"""Translation of an experiment's `examples` by each system."""

from onmt_wr.decoding.loading import load_translator
from onmt_wr.experiments.experiment import Experiment


def translate_examples(experiment: Experiment) -> list[dict[str, str]]:
    """Return each example with its translations by system, for the first pair and seed."""
    sources = [str(example) for example in experiment.spec.examples]
    rows = [{"Source": source} for source in sources]
    first_cell = experiment.cells[0]
    for cell in experiment.cells:
        if cell.pair != first_cell.pair or cell.seed != first_cell.seed:
            continue
        model_path = cell.final_run.find_final_model()
        if model_path and cell.read_status() == "done":
            translator = load_translator(model_path, **cell.translation_settings)
            for row, translation in zip(rows, translator.translate(sources), strict=True):
                row[cell.system] = translation
    return rows
