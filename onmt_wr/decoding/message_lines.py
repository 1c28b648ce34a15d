"""Translation of lines among which some are messages with a syntax, such as ICU's."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.merging import merge_hypotheses
from onmt_wr.decoding.messages import MessageTemplate
from onmt_wr.formats.messages import Message

type TranslateLines = Callable[[list[str]], list[list[Hypothesis]]]

_TRIMMED_LINE = re.compile(r"\S(?:[^\n]*\S)?")


def translate_message_lines(
    lines: Sequence[str],
    messages: Mapping[int, Message],
    translate_lines: TranslateLines,
    n_best: int,
) -> list[list[Hypothesis]]:
    """Return the n-best list of each line. That of a message repeats its best translation.

    Args:
        lines: The source lines.
        messages: The parsed form of each line that is a message, by its index.
        translate_lines: Is called once, with the texts of each message in place of that message.
        n_best: The length of each list.
    """
    templates = {index: MessageTemplate(message) for index, message in messages.items()}
    plain_lines = []
    for index, line in enumerate(lines):
        if index in templates:
            for text in templates[index].texts:
                plain_lines += _TRIMMED_LINE.findall(text.text)
        else:
            plain_lines.append(line)
    n_best_lists = iter(translate_lines(plain_lines))

    def take_translation(text: str) -> Hypothesis:
        """Replace each line of `text`, and keep the whitespace around it."""
        line_count = len(_TRIMMED_LINE.findall(text))
        hypotheses = [n_best_list[0] for n_best_list in islice(n_best_lists, line_count)]
        translated_lines = (hypothesis.text for hypothesis in hypotheses)
        translation = _TRIMMED_LINE.sub(lambda _: next(translated_lines), text)
        mean_score = sum(hypothesis.score for hypothesis in hypotheses) / line_count
        return merge_hypotheses(hypotheses, translation, mean_score)

    results = []
    for index in range(len(lines)):
        if index in templates:
            translations = [take_translation(text.text) for text in templates[index].texts]
            results.append([templates[index].assemble(translations)] * n_best)
        else:
            results.append(next(n_best_lists))
    return results
