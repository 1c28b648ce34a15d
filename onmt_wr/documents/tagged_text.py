"""Conversion between inline items and the text with numbered tags that the model translates."""

from collections.abc import Iterator
from itertools import accumulate, groupby

import regex

from onmt_wr.documents.layout import join_wrapped_lines
from onmt_wr.formats.inline import Inline, InlineKind, find_partners

_END_TAG = "</g>"
_START_TAG_REGEX = r'<g id="\d+">'
_ANCHOR_TAG_REGEX = r'<bx id="\d+"/>'
_NUMBERED_TAG = regex.compile(rf'({_START_TAG_REGEX}|</g>|<b?x id="\d+"/>)')
_CONTROL_CHARACTER = regex.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Swapping the two groups of these patterns moves a tag to the boundary of a word.
_SPACE_MOVES = (
    regex.compile(rf"((?:{_START_TAG_REGEX})++)( ++)"),
    regex.compile(r"(?<! )( ++)((?:</g>)++)"),
)
_WORD_MOVES = (
    regex.compile(rf"(?<!\p{{LC}})(\p{{LC}}++)((?:{_START_TAG_REGEX})++)(?=\p{{Ll}})"),
    regex.compile(rf"(?<=\p{{LC}})((?:</g>|{_ANCHOR_TAG_REGEX})++)(\p{{Ll}}++)"),
)
# Where a letter of a cased script touches a placeholder, or the outer side of a pair.
_UNSPACED_TAG_BOUNDARY = regex.compile(
    r'(?<=\p{LC})(?=<[gx] id=")|(?<=</g>|<x id="\d+"/>)(?=\p{LC})'
)
_SCRIPT_POSITION_NAMES = {"sub", "sup"}
_MAX_SCRIPT_POSITION_CHARACTERS = 3


class TaggedText:
    """Items as one `text`, with XLIFF's tags in place of their markup.

    `<g>` is a pair, `<x/>` is a placeholder, and `<bx/>` is an anchor. Anchors keep their order.
    Adjacent markup shares one tag.
    """

    def __init__(self, items: list[Inline], is_wrapped: bool = False) -> None:
        """`items` are well nested. With `is_wrapped`, `text` keeps their line breaks."""
        self._is_wrapped = is_wrapped
        self._items_by_tag: dict[str, list[Inline]] = {}
        self._end_items_by_tag: dict[str, list[Inline]] = {}
        self._items = items
        self._partners = find_partners(items)
        # The element at each index is the number of letters in the items before that index.
        self._letter_counts = [0, *accumulate(sum(map(str.isalpha, item.text)) for item in items)]

        text = "".join(self._encode_range(0, len(items)))
        if not is_wrapped:
            text = join_wrapped_lines(text)
        self.text = _move_tags(text, _SPACE_MOVES + _WORD_MOVES)
        self._structure = _describe_structure(self.text)

    def accepts_translation(self, translation: str) -> bool:
        """Return whether `translation` has text, and each tag once, inside the same parent."""
        translation = self._clean_translation(translation)
        has_text = bool(_NUMBERED_TAG.sub("", translation).strip())
        return has_text and _describe_structure(translation) == self._structure

    def decode_translation(self, translation: str) -> list[Inline]:
        """Return the items of a translation that `accepts_translation` has accepted."""
        items: list[Inline] = []
        open_tags: list[str] = []
        translation = _move_tags(self._clean_translation(translation), _SPACE_MOVES)
        if not _UNSPACED_TAG_BOUNDARY.search(self.text):
            translation = _UNSPACED_TAG_BOUNDARY.sub(" ", translation)
        leading_space, _, trailing_space = self.text.partition(self.text.strip())
        translation = leading_space + translation.strip() + trailing_space
        for index, part in enumerate(_NUMBERED_TAG.split(translation)):
            if index % 2 == 0:
                if part:
                    items.append(Inline(InlineKind.TEXT, None, part))
            elif part == _END_TAG:
                items += self._end_items_by_tag[open_tags.pop()]
            else:
                items += self._items_by_tag[part]
                if part in self._end_items_by_tag:
                    open_tags.append(part)
        return items

    def _clean_translation(self, translation: str) -> str:
        """Remove control characters and blank lines, and line breaks unless they are expected."""
        lines = [line.strip() for line in _CONTROL_CHARACTER.sub("", translation).splitlines()]
        return ("\n" if self._is_wrapped else " ").join(filter(None, lines))

    def _encode_range(self, start: int, end: int) -> Iterator[str]:
        for kind, group in groupby(self._iterate_children(start, end), key=lambda child: child[0]):
            ranges = [indices for _, indices in group]
            items = self._items[ranges[0].start : ranges[-1].stop]
            if kind is InlineKind.TEXT:
                yield from self._encode_text("".join(item.text for item in items))
            elif kind is InlineKind.PLACEHOLDER:
                yield self._add_standalone_tag(items)
            else:
                for indices in ranges:
                    yield from self._encode_pair(indices.start, indices.stop - 1)

    def _iterate_children(self, start: int, end: int) -> Iterator[tuple[InlineKind, range]]:
        """Yield each top-level item or pair: as TEXT, as START if translatable, or PLACEHOLDER."""
        index = start
        while index < end:
            item = self._items[index]
            indices = range(index, self._partners.get(index, index) + 1)
            letter_count = self._letter_counts[indices.stop] - self._letter_counts[index]
            is_short_script = (  # as in H₂O or 1ˢᵗ
                item.name in _SCRIPT_POSITION_NAMES
                and letter_count <= _MAX_SCRIPT_POSITION_CHARACTERS
            )
            if item.kind is InlineKind.TEXT:
                yield InlineKind.TEXT, indices
            elif item.kind is InlineKind.START and letter_count > 0 and not is_short_script:
                yield InlineKind.START, indices
            else:
                yield InlineKind.PLACEHOLDER, indices
            index = indices.stop

    def _encode_text(self, text: str) -> Iterator[str]:
        """Yield `text`, with a placeholder for each part that looks like a numbered tag."""
        for index, part in enumerate(_NUMBERED_TAG.split(text)):
            if index % 2 == 0:
                yield part
            else:
                yield self._add_standalone_tag([Inline(InlineKind.TEXT, None, part)])

    def _encode_pair(self, start_index: int, end_index: int) -> Iterator[str]:
        depth = 1
        while self._partners.get(start_index + depth) == end_index - depth > start_index + depth:
            depth += 1
        content_start = start_index + depth
        content_end = end_index - depth + 1
        tag = f'<g id="{len(self._items_by_tag) + 1}">'
        self._items_by_tag[tag] = self._items[start_index:content_start]
        self._end_items_by_tag[tag] = self._items[content_end : end_index + 1]
        yield tag
        yield from self._encode_range(content_start, content_end)
        yield _END_TAG

    def _add_standalone_tag(self, items: list[Inline]) -> str:
        has_anchor = any(item.kind is InlineKind.ANCHOR for item in items)
        tag = f'<{"bx" if has_anchor else "x"} id="{len(self._items_by_tag) + 1}"/>'
        self._items_by_tag[tag] = items
        if all(not item.text.strip() for item in items) and any(item.text for item in items):
            return f"{tag} "  # a pair around a space still separates two words
        return tag


def _move_tags(text: str, moves: tuple[regex.Pattern[str], ...]) -> str:
    for pattern in moves:
        text = pattern.sub(r"\2\1", text)
    return regex.sub(" {2,}", " ", text)


def _describe_structure(text: str) -> tuple[list[tuple[str, str]], list[str]] | None:
    """Return the sorted (tag, parent) pairs, and the anchors in order.

    Returns None if the tags are not well nested, or if a pair is empty.
    """
    parent_pairs = []
    anchors = []
    open_tags = [""]
    parts = _NUMBERED_TAG.split(text)
    for index in range(1, len(parts), 2):
        tag = parts[index]
        if tag == _END_TAG:
            if len(open_tags) == 1:
                return None
            if open_tags.pop() == parts[index - 2] and not parts[index - 1].strip():
                return None
        elif tag.startswith("<bx"):
            anchors.append(tag)
        else:
            parent_pairs.append((tag, open_tags[-1]))
            if tag.startswith("<g"):
                open_tags.append(tag)
    return (sorted(parent_pairs), anchors) if len(open_tags) == 1 else None
