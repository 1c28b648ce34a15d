"""BLEU of a model, of a memory and of both, by the similarity of each line's best match.

The memory alone gives the target of that match. The times are CPU seconds, without loading.
"""

import argparse
import time
from collections.abc import Sequence

from onmt_wr.decoding.loading import load_translator
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.evaluation.scoring import build_scorers
from onmt_wr.memory.lookup import TranslationMemory
from onmt_wr.text.lines import TextFile

_BAND_MINIMUMS = (0.95, 0.85, 0.7, 0.5, 0.0)
_WARMUP_LINE_COUNT = 5


def find_best_match(memory: TranslationMemory, source: str) -> tuple[str, float]:
    """Return the target and the similarity of the best match."""
    translation = memory.find_translation(source)
    if translation is not None:
        return translation, 1.0
    matches = memory.find_fuzzy_matches(source)
    return (matches[0].target, matches[0].similarity) if matches else ("", 0.0)


def time_translation(translator: TextTranslator, sources: Sequence[str]) -> tuple[list[str], float]:
    translator.translate_n_best(sources[:_WARMUP_LINE_COUNT], log_warnings=False)
    start_time = time.process_time()
    results = translator.translate_n_best(sources, log_warnings=False)
    return [hypotheses[0].text for hypotheses in results], time.process_time() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("source")
    parser.add_argument("reference")
    parser.add_argument("memory", nargs="+")
    arguments = parser.parse_args()
    sources = list(TextFile(arguments.source))
    references = list(TextFile(arguments.reference))

    model_lines, model_seconds = time_translation(load_translator(arguments.model), sources)
    translator = load_translator(arguments.model, memory=arguments.memory)
    guided_lines, guided_seconds = time_translation(translator, sources)
    matches = [find_best_match(translator.memory, source) for source in sources]
    systems = [[target for target, _ in matches], model_lines, guided_lines]

    bands = {f"From {minimum:.0%}": [] for minimum in _BAND_MINIMUMS}
    for index, (_, similarity) in enumerate(matches):
        minimum = next(minimum for minimum in _BAND_MINIMUMS if similarity >= minimum)
        bands[f"From {minimum:.0%}"].append(index)
    bands["All"] = list(range(len(sources)))

    scorers = build_scorers([references], translator.target_language, ["BLEU", "chrF"])
    for name, scorer in scorers.items():
        print(f"| {name} | Lines | Memory | Model | Both |")
        statistics = [scorer.compute_statistics(lines) for lines in systems]
        for band, indices in bands.items():
            scores = [f"{scorer.compute_score(rows[indices].sum(0)):.1f}" for rows in statistics]
            print(f"| {band} | {len(indices):,} | {' | '.join(scores)} |")
    print(f"Model: {model_seconds:.1f} s; both: {guided_seconds:.1f} s")


if __name__ == "__main__":
    main()
