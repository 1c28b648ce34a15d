"""The special tokens and character classes of the `lossless` transform.

By default, two tokens are separated by a space, unless one of them is a wide (Chinese or
full-width) character. A joiner or a space token encodes each exception.

Checkpoints depend on every rule of this module, of the tokenizer and of the detokenizer. A change
to any of them requires a new `format` in the model file.
"""

import re

import regex

JOINER = "￭"
SPACE_TOKEN = "<space>"

# In text, a case mark is a control character that Python treats as white space. Text is split at
# white space before it is marked, so the input can never contain one.
KEEP_MARK = "\x1c"
CAPITALIZE_MARK = "\x1d"
UPPERCASE_MARK = "\x1e"
LOWERCASE_MARK = "\x1f"
CASE_MARK_TO_TOKEN = {
    KEEP_MARK: "<keep>",
    CAPITALIZE_MARK: "<cap>",
    UPPERCASE_MARK: "<upper>",
    LOWERCASE_MARK: "<lower>",
}

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(0xF5)]  # UTF-8 has no byte above 0xF4
MARKER_TOKENS = frozenset([JOINER, SPACE_TOKEN, *CASE_MARK_TO_TOKEN.values()])
SPECIAL_TOKENS = MARKER_TOKENS.union(BYTE_TOKENS)

HAN_RANGES = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Han characters, CJK punctuation and full-width forms.
WIDE_RANGES = f"{HAN_RANGES}\u3001-\u303f\uff01-\uff60"
CASE_MARK_REGEX = f"[{KEEP_MARK}-{LOWERCASE_MARK}]"
# These two use set difference, which requires the flag `regex.V1`.
LETTER_REGEX = rf"[[\p{{L}}\p{{M}}]--[{WIDE_RANGES}]]"
DIGIT_REGEX = rf"[\p{{N}}--[{WIDE_RANGES}]]"
WIDE_CHARACTER_PATTERN = regex.compile(f"[{WIDE_RANGES}]")
WIDE_RUN_PATTERN = re.compile(f"([{WIDE_RANGES}]+)")

CACHE_SIZE = 2**16  # entries in each LRU cache of the detokenizer
