"""Chinese word segmentation with jieba."""

import warnings
from functools import cache
from typing import Any


@cache
def _load_jieba_tokenizer() -> Any:
    with warnings.catch_warnings():
        # Importing jieba warns about its regular expressions and about pkg_resources.
        warnings.simplefilter("ignore")
        import jieba

        tokenizer = jieba.Tokenizer()
        # Tokenizer.initialize writes log messages, and loads a cache from the temporary directory
        # that all users share. Parsing the dictionary is about as fast as loading that cache.
        tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    return tokenizer


def segment_with_jieba(text: str) -> list[str]:
    """Return the words of `text`, without white space, using the default dictionary and HMM."""
    segments = _load_jieba_tokenizer().cut(text)
    return " ".join(segments).split()


def segment_han_text(han_text: str) -> list[str]:
    """Segment a string of Han characters. A single character does not load the dictionary."""
    if len(han_text) <= 1:
        return [han_text]
    return segment_with_jieba(han_text)
