"""Monolingual text: checking its script, and splitting its long lines."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from onmt_wr.errors import UserError
from onmt_wr.text.lines import TextFile
from onmt_wr.text.markup import mask_markup
from onmt_wr.text.scripts import get_character_script
from onmt_wr.text.sentences import SentenceSplitter

# About 150 subwords in any script. `filtertoolong` would drop a pair with a much longer side.
_MAX_LINE_BYTES = 450
_SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS_PER_LINE = 200
_MIN_KANA_RATIO = 0.2  # to Han characters, in Japanese
_MIN_TRADITIONAL_RATIO = 0.1  # about a third of the characters of traditional text have a variant
_MIN_SCRIPT_FRACTION = 0.4  # of a corpus, for a second script in which it is written


def is_long_line(line: str) -> bool:
    return len(line.encode()) > _MAX_LINE_BYTES


def split_long_line(line: str, language: str) -> list[str]:
    """Return the sentences of a long line, which may still be long, or else the line itself."""
    if not is_long_line(line):
        return [line]
    return SentenceSplitter(language, max_sentences=1).split(line)


def split_long_sentence(sentence: str, language: str) -> list[str]:
    """Return the clauses of a long sentence, or else the sentence itself."""
    if not is_long_line(sentence):
        return [sentence]
    return SentenceSplitter(language).split_overlong_text(sentence, is_tokenized=False)


def _name_han_script(text: str, byte_counts: Counter[str]) -> str:
    from opencc import OpenCC

    if byte_counts["Hiragana"] + byte_counts["Katakana"] > _MIN_KANA_RATIO * byte_counts["Cjk"]:
        return "Japanese"
    han_text = "".join(character for character in text if get_character_script(character) == "CJK")
    changed_count = sum(map(str.__ne__, han_text, OpenCC("t2s").convert(han_text)))
    is_traditional = changed_count > _MIN_TRADITIONAL_RATIO * len(han_text)
    return "traditional Chinese" if is_traditional else "simplified Chinese"


def _measure_scripts(lines: Iterable[str], line_count: int) -> Counter[str]:
    """Return the UTF-8 bytes of each script's letters, in a sample of `line_count` lines.

    Bytes are counted because one Han character says as much as several Latin letters.
    """
    sample = islice(lines, 0, None, line_count // _SAMPLE_LINES + 1)
    text = "".join(mask_markup(line[:_SAMPLE_CHARACTERS_PER_LINE]) for line in sample)
    byte_counts: Counter[str] = Counter()
    for character, count in Counter(text).items():
        byte_counts[get_character_script(character).title()] += count * len(character.encode())
    del byte_counts[""]
    if {"Cjk", "Hiragana", "Katakana"} & byte_counts.keys():
        name = _name_han_script(text, byte_counts)
        byte_counts[name] = sum(byte_counts.pop(key, 0) for key in ("Cjk", "Hiragana", "Katakana"))
    return byte_counts


def check_script(file: TextFile, language: str, corpus_file: TextFile) -> None:
    """Raise UserError unless `file` is mostly in a script in which `corpus_file` is written.

    The corpus decides, and not `language`, because a language may be written in several scripts.
    """
    byte_counts, corpus_counts = (
        _measure_scripts(filter(None, text_file), sum(map(bool, text_file)))
        for text_file in (file, corpus_file)
    )
    if not byte_counts or not corpus_counts:
        return
    [(script, _)] = byte_counts.most_common(1)
    [(corpus_script, _)] = corpus_counts.most_common(1)
    is_frequent = corpus_counts[script] >= _MIN_SCRIPT_FRACTION * corpus_counts.total()
    if script != corpus_script and not is_frequent:
        raise UserError(
            f"the monolingual text {file} is in the {script} script, but its name gives the "
            f"language {language}, which {corpus_file} writes in the {corpus_script} script. "
            "Correct the file's name, or convert its script"
        )
