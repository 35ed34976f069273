"""Cheats alter XML as data only if they can write it back."""

from xml.etree.ElementTree import canonicalize

import pytest

from vercel_eval.audit.cheats.formats import parse


def test_xml_is_written_back_with_its_declaration_prefixes_and_attributes():
    text = '<?xml version="1.0"?>\n<a xmlns:n="urn:n"><n:b c="é">1 &lt; 2</n:b><d/><d>3</d></a>'
    document = parse("a.xml", text)
    written = document.dump(document.value)
    assert written.startswith('<?xml version="1.0"?>\n')
    assert canonicalize(written, strip_text=True) == canonicalize(text, strip_text=True)


@pytest.mark.parametrize(
    "text",
    [
        '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
        "<a>some <b>bold</b> words</a>",
        "<a><b/><c/><b/></a>",
        "<a>",
        pytest.param("<a>" * 5000 + "</a>" * 5000, id="deep"),
    ],
)
def test_other_xml_is_only_text(text):
    assert parse("a.xml", text) is None
