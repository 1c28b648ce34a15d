"""Escaping text that looks like one of OpenNMT-py's control tokens."""

import re

from onmt.constants import DefaultTokens

_CONTROL_TOKENS = (
    DefaultTokens.PAD,
    DefaultTokens.BOS,
    DefaultTokens.EOS,
    DefaultTokens.UNK,
    DefaultTokens.SEP,
    DefaultTokens.MASK_BEFORE,
)
# The name of a control token is the token without its brackets.
_CONTROL_TOKENS_BY_NAME = {token[1:-1]: token for token in _CONTROL_TOKENS}
_CONTROL_TOKEN_PATTERN = re.compile("|".join(_CONTROL_TOKENS))
_ESCAPED_TOKEN_PATTERN = re.compile(
    f"‹(?P<name>{'|'.join(_CONTROL_TOKENS_BY_NAME)})(?P<primes>′*)›"
)


def escape_control_tokens(text: str) -> str:
    """Escape the control tokens in `text`, so that input cannot end or pad a sentence.

    `</s>` becomes `‹/s›`. Text that already has the escaped form gets one more prime, as in
    `‹/s′›`, so that both can be restored.
    """
    if "‹" in text:  # much faster than a substitution that changes nothing
        text = _ESCAPED_TOKEN_PATTERN.sub(r"‹\g<name>\g<primes>′›", text)
    return _CONTROL_TOKEN_PATTERN.sub(lambda match: f"‹{match[0][1:-1]}›", text)


def unescape_control_tokens(text: str) -> str:
    """Restore the control tokens that were escaped in the input."""

    def unescape_match(match: re.Match[str]) -> str:
        if match["primes"]:
            return f"‹{match['name']}{match['primes'][1:]}›"
        return _CONTROL_TOKENS_BY_NAME[match["name"]]

    return _ESCAPED_TOKEN_PATTERN.sub(unescape_match, text)
