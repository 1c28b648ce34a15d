"""Additional synthetic languages, each with a translation of the toy pair's ten words."""

import toy

_ADDITIONAL_VOCABULARIES = {
    "en": "me cat eat fish water book big teacher like town",
    "tr": "ben kedi ye balik su kitap buyuk hoca sev kent",
}
# For each language, the translation of each Indonesian word.
VOCABULARIES = {"id": {word: word for word in toy.WORDS}, "zh": toy.WORDS} | {
    language: dict(zip(toy.WORDS, vocabulary.split(), strict=True))
    for language, vocabulary in _ADDITIONAL_VOCABULARIES.items()
}
# Training settings with which a small model learns these languages in few steps.
SMALL_MODEL_SETTINGS = {
    "transforms": ["protect", "lossless"],
    "learn_subwords_size": 200,
    "dropout": [0.0],
    "share_vocab": True,
    "decay_method": "linear",
    "warmup_steps": 10,
    "learning_rate": 0.02,
    "optim": "muon",
    "init_from_text": True,
    "muon_iterations": 3,
}
_HELD_OUT_SIZE = 20


def translate_sentence(indonesian_sentence, language):
    """Translate a toy sentence into `language`, word by word."""
    separator = "" if language == "zh" else " "
    return separator.join(VOCABULARIES[language][word] for word in indonesian_sentence.split())


def generate_sentences(language, count, seed):
    """Generate `count` sentences. The same seed gives parallel sentences in every language."""
    return [
        translate_sentence(sentence, language) for sentence, _ in toy.generate_pairs(count, seed)
    ]


def write_corpus_directory(directory, codes, size, seed, splits=("train", "dev", "test")):
    """Write a corpus in the languages `codes`. The first split has `size` lines, the others 20."""
    for split_index, split in enumerate(splits):
        line_count = size if split_index == 0 else _HELD_OUT_SIZE
        for code in codes:
            sentences = generate_sentences(code, line_count, seed + split_index)
            toy.write_lines(directory / f"{split}.{code}", sentences)
    return str(directory)
