"""Conversion of traditional Chinese to simplified Chinese, in text that may contain both."""

from collections.abc import Callable

from onmt_wr.text.languages import get_region

_OPENCC_CONFIG_BY_REGION = {"TW": "tw2sp", "HK": "hk2s", "MO": "hk2s"}
_DEFAULT_OPENCC_CONFIG = "tw2s"
_PRONOUN_TABLE = str.maketrans("妳牠", "你它")  # OpenCC does not convert these.


def create_simplifier(language: str) -> Callable[[str], str]:
    """Return a function that converts one line to simplified Chinese.

    Taiwanese vocabulary (軟體 for 软件) is replaced only if `language` has the region TW. For
    other text that conversion is wrong: it would change 程序 to 进程.
    """
    from opencc import OpenCC

    regional_config = _OPENCC_CONFIG_BY_REGION.get(get_region(language), _DEFAULT_OPENCC_CONFIG)
    regional_converter = OpenCC(regional_config)
    to_simplified = OpenCC("t2s")
    to_traditional = OpenCC("s2t")

    def is_already_simplified(text: str) -> bool:
        return to_simplified.convert(text) == text and to_traditional.convert(text) != text

    def simplify_line(text: str) -> str:
        # The Taiwanese tables corrupt simplified text: they would change 显著 to 显着.
        if is_already_simplified(text):
            return text.translate(_PRONOUN_TABLE)
        converted_text = regional_converter.convert(text)
        if "幺" not in text:
            converted_text = converted_text.replace("幺", "么")
        return converted_text.translate(_PRONOUN_TABLE)

    return simplify_line
