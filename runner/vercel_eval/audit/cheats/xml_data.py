"""Reads XML that holds data as mappings and lists, and writes it back."""

from collections.abc import Callable
from itertools import groupby
from xml.etree.ElementTree import Element, TreeBuilder, indent, tostring
from xml.parsers import expat

from vercel_eval.json_types import Json

_TEXT = "#text"  # the key of an element's text, where it has attributes too

_Attributes = set[tuple[str, str]]  # the tag and the name of each attribute


def read_xml(text: str) -> tuple[Json, Callable[[Json], str]] | None:
    """The data, and a function that writes such data. None if it could not be written back."""
    attributes: _Attributes = set()
    try:
        prolog, root = _tree(text)
        value = _value(root, attributes)
    except (expat.ExpatError, ValueError, RecursionError):
        return None

    def dump(data: Json) -> str:
        element = _element(root.tag, data[root.tag], attributes)
        indent(element)
        return f"{prolog}{tostring(element, encoding='unicode')}\n"

    return {root.tag: value}, dump


def _tree(text: str) -> tuple[str, Element]:
    """What precedes the root, and the root. Names keep their prefixes."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    starts = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        starts.append(parser.CurrentByteIndex)
        builder.start(tag, attributes)

    def refuse(*_: object) -> None:
        raise ValueError("an entity or a default can make a small text stand for a huge value")

    parser.StartElementHandler = start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    parser.Parse(text, True)
    return text.encode()[: starts[0]].decode(), builder.close()


def _value(element: Element, attributes: _Attributes) -> Json:
    text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    if text and len(element):
        raise ValueError("text beside elements is a document, not data")
    attributes.update((element.tag, name) for name in element.attrib)
    fields: dict[str, Json] = dict(element.attrib)
    for tag, children in groupby(element, lambda child: child.tag):
        if tag in fields:
            raise ValueError("a mapping would lose the order of the elements")
        values = [_value(child, attributes) for child in children]
        fields[tag] = values if len(values) > 1 else values[0]
    return fields | {_TEXT: text} if fields and text else fields or text


def _element(tag: str, value: Json, attributes: _Attributes) -> Element:
    element = Element(tag)
    for name, each in (value if isinstance(value, dict) else {_TEXT: value}).items():
        if name == _TEXT:
            element.text = str(each)
        elif (tag, name) in attributes:
            element.set(name, str(each))
        else:
            children = each if isinstance(each, list) else [each]
            element.extend([_element(name, child, attributes) for child in children])
    return element
