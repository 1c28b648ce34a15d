"""Classes of HTML elements and attributes, after the HTML Living Standard."""


def _parse_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Elements whose tags end a sentence. The last line has SVG's text containers.
BLOCK_ELEMENTS = _parse_names(
    """
    address article aside audio base blockquote body br canvas caption center col colgroup datalist
    dd details dialog dir div dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3
    h4 h5 h6 head header hgroup hr html iframe legend li link listing main map marquee menu meta
    nav noembed noframes noscript object ol optgroup option p plaintext pre search section select
    summary table tbody td template textarea tfoot th thead title tr ul video xmp
    desc foreignobject text
    """
)
VOID_ELEMENTS = _parse_names(
    "area base br col embed frame hr img input link meta param source track wbr"
)
FORMATTING_ELEMENTS = _parse_names(
    """
    a abbr acronym b bdi bdo big button cite code data del dfn em font i ins kbd label mark nobr q
    rp rt ruby s samp small span strike strong sub sup time tt u var
    """
)
# Elements whose content is not markup. Not even translate="yes" makes it translatable.
RAW_TEXT_ELEMENTS = _parse_names("iframe noembed noframes plaintext script style xmp")
UNTRANSLATED_ELEMENTS = RAW_TEXT_ELEMENTS | _parse_names(
    "code kbd listing math metadata pre rp rt samp textarea tt var"
)
# Elements that are not a part of the sentence in which they stand.
ANCHOR_ELEMENTS = _parse_names("area embed img input param rp rt script source style svg track wbr")

_GLOBAL_TEXT_ATTRIBUTES = _parse_names(
    """
    title aria-braillelabel aria-description aria-label aria-placeholder aria-roledescription
    aria-valuetext
    """
)
_ELEMENTS_BY_TEXT_ATTRIBUTE = {
    "abbr": {"th"},
    "alt": {"area", "img", "input"},
    "label": {"optgroup", "option", "track"},
    "placeholder": {"input", "textarea"},
    "summary": {"table"},
}
_TEXT_METADATA_NAMES = _parse_names(
    """
    description keywords og:description og:image:alt og:title twitter:description
    twitter:image:alt twitter:title
    """
)


def is_text_attribute(element_name: str, attribute_name: str, attributes: dict[str, str]) -> bool:
    """Return whether the attribute has text for readers. `attributes` are all of the element's."""
    if attribute_name in _GLOBAL_TEXT_ATTRIBUTES:
        return element_name not in ("link", "style")  # there, a title names a style sheet set
    if (element_name, attribute_name) == ("meta", "content"):
        metadata_name = attributes.get("name") or attributes.get("property", "")
        return metadata_name.lower() in _TEXT_METADATA_NAMES
    if (element_name, attribute_name) == ("input", "value"):
        input_type = attributes.get("type", "").lower()
        # The value of a named submit button is sent to the server.
        is_unnamed_submit = input_type == "submit" and "name" not in attributes
        return input_type in ("button", "reset") or is_unnamed_submit
    return element_name in _ELEMENTS_BY_TEXT_ATTRIBUTE.get(attribute_name, ())
