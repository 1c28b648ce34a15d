"""The scripts of a checkpoint's source training text."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence

import regex

from onmt_wr import checkpoints
from onmt_wr.text.languages import get_script
from onmt_wr.text.scripts import get_character_script, get_script_pattern

# The minimum fraction of the training text's letters. It excludes the scripts of a few names.
_MIN_SCRIPT_FRACTION = 0.005
_SPECIAL_TOKEN = re.compile("<.+>|｟.+｠")  # such as <unk> and the byte <0xE4>


def _compile_target_script_pattern(model_opt: Namespace) -> regex.Pattern | None:
    """Return a pattern for the non-Latin letters that only the target language uses.

    The result is None if the script of either language is unknown.
    """
    src_lang = getattr(model_opt, "src_lang", None)
    tgt_lang = getattr(model_opt, "tgt_lang", None)
    if not src_lang or not tgt_lang:
        return None
    source_letters = get_script_pattern(get_script(src_lang))
    target_letters = get_script_pattern(get_script(tgt_lang))
    try:
        return regex.compile(rf"(?![{source_letters}\p{{Latin}}])[{target_letters}]")
    except regex.error:
        return None


def _estimate_token_counts(vocabulary: Sequence[str], model_opt: Namespace) -> list[int]:
    """Return substitute counts for a checkpoint that stores none.

    Each token counts once, except the target-script tokens of a shared vocabulary.
    """
    if getattr(model_opt, "share_vocab", False):
        target_letter = _compile_target_script_pattern(model_opt)
        if target_letter is not None:
            return [0 if target_letter.search(token) else 1 for token in vocabulary]
    return [1] * len(vocabulary)


def _get_token_script(token: str) -> str:
    """Return the script of the token's first letter, or an empty string if it has no letter."""
    for character in token:
        script = get_character_script(character)
        if script:
            return script
    return ""


def infer_source_scripts(vocabulary: Sequence[str], model_opt: Namespace) -> frozenset[str]:
    """Return the scripts of the source training text, as `get_character_script` names them."""
    token_counts = checkpoints.get_extension_metadata(model_opt).get("counts", {}).get("src")
    if not token_counts:
        token_counts = _estimate_token_counts(vocabulary, model_opt)

    letter_counts: Counter[str] = Counter()
    for token, count in zip(vocabulary, token_counts, strict=False):
        if count and not _SPECIAL_TOKEN.match(token):
            letter_counts[_get_token_script(token)] += count * len(token)
    del letter_counts[""]

    min_count = _MIN_SCRIPT_FRACTION * letter_counts.total()
    return frozenset(script for script, count in letter_counts.items() if count >= min_count)
