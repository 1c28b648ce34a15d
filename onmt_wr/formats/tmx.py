"""Parser for TMX translation memories."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

from onmt_wr.formats.inline_codes import SegmentText, extract_segment_text
from onmt_wr.formats.inline_text import TranslateScope
from onmt_wr.formats.xliff_states import TRADOS_APPROVED_LEVELS
from onmt_wr.formats.xml_file import XML_LANG, Element, discard_element, iterate_elements

_MACHINE_USER_ID = "MT!"  # the author that CAT tools record for machine translation
_MACHINE_ORIGINS = {"mt", "nmt", "amt", "machinetranslation", "automatic-translation"}
# TMX defines no states, so a property may have any other meaning unless its value is listed here.
_STATE_PROPERTIES = ("state", "status", "review-status")
_UNAPPROVED_STATE_PREFIXES = (
    "needs",
    "draft",
    "fuzzy",
    "reject",
    "initial",
    "new",
    "pending",
    "unapproved",
    "unconfirmed",
    "unreviewed",
)


class TranslationUnit(NamedTuple):
    """A `<tu>` element, or an equivalent text in several languages.

    Attributes:
        texts_by_language: The variants of each language.
        unapproved_states: The state of each language whose variants are all unapproved. Other
            unapproved variants are omitted from `texts_by_language`.
        context: The key of a software string, if the unit has one.
    """

    texts_by_language: dict[str, list[SegmentText]]
    unapproved_states: dict[str, str]
    context: str | None


def parse_tmx(data: bytes, name: str) -> Iterator[TranslationUnit]:
    """Yield the translation units. `name` is used in error messages."""
    for element in iterate_elements(data, name, "TMX", tag="{*}tu"):
        yield _parse_unit(element, name)
        discard_element(element)


def _parse_unit(element: Element, name: str) -> TranslationUnit:
    unit_state = _find_unapproved_state(element)
    approved_texts: dict[str, list[SegmentText]] = {}
    unapproved_texts = {}
    states = {}
    for variant in element.iterchildren("{*}tuv"):
        language = variant.get(XML_LANG, variant.get("lang"))  # TMX 1.1 has `lang`
        segment = next(variant.iterchildren("{*}seg"), None)
        if not language or segment is None:
            continue
        language = sys.intern(language)
        text = extract_segment_text(segment, name, TranslateScope(), preserves_space=True)
        state = unit_state or _find_unapproved_state(variant)
        if state:
            unapproved_texts[language] = [text]
            states[language] = state
        else:
            approved_texts.setdefault(language, []).append(text)
    states = {code: state for code, state in states.items() if code not in approved_texts}
    contexts = [prop.text for prop in element.iterchildren("{*}prop") if _is_context(prop)]
    return TranslationUnit(unapproved_texts | approved_texts, states, next(iter(contexts), None))


def _is_context(prop: Element) -> bool:
    """The "x-Context" of Trados is not a key: it has hashes of the adjacent sentences."""
    return prop.get("type") == "x-context"


def _find_unapproved_state(element: Element) -> str:
    """Return what marks a `<tu>` or a `<tuv>` as not approved, or "" if nothing does."""
    last_author = element.get("changeid") or element.get("creationid")
    properties = {
        prop.get("type", "").lower().removeprefix("x-"): (prop.text or "").strip()
        for prop in element.iterchildren("{*}prop")
    }
    if not properties and not last_author:
        return ""
    if level := properties.get("confirmationlevel"):
        return "" if level in TRADOS_APPROVED_LEVELS else level
    states = [properties[name] for name in _STATE_PROPERTIES if name in properties]
    for state in states:
        if state.lower().startswith(_UNAPPROVED_STATE_PREFIXES):
            return state
    if properties.get("approved", "").lower() in ("no", "false"):
        return "approved=no"
    is_machine_origin = properties.get("origin", "").lower() in _MACHINE_ORIGINS and not states
    return "machine translation" if last_author == _MACHINE_USER_ID or is_machine_origin else ""
