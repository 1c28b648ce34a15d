"""The separation of a request's text into lines and whitespace."""

import random

import pytest

from onmt_wr.server.texts import Layout

ICU_MESSAGE = "{n, plural,\r\n\tone {# file}\r\n\tother {# files}\r\n}"


@pytest.mark.parametrize(
    ("text", "expected_lines"),
    [
        (" \r\n", []),
        ("a b\r\n  c\rd\te \u2028f\n", ["a b", "c", "d", "e", "f"]),
        (f"Title\r\n  {ICU_MESSAGE}\r\nEnd", ["Title", ICU_MESSAGE, "End"]),
    ],
)
def test_lines_exclude_layout(text, expected_lines):
    assert Layout(text).lines == expected_lines


@pytest.mark.parametrize("can_split", [True, False])
def test_joined_lines_have_the_original_whitespace(can_split):
    generator = random.Random(1)
    for _ in range(200):
        text = "".join(generator.choices("ab \t\r\n\xa0", k=generator.randrange(12)))
        layout = Layout(text, can_split)
        assert layout.join_lines([line.upper() for line in layout.lines]) == text.upper()
