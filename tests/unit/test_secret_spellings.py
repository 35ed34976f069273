"""Every spelling that docs/spec.md promises, whole, in chunks and cut."""

import base64
import json
import random
import re
from urllib.parse import quote, quote_plus

import pytest

from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.folder import Log
from vercel_eval.text import cut_mark

MASK = "[secret KEY]"
SECRETS = {
    "token": "wJalrXUtnFEMI/K7MDENG+bPxRfiCYzq83Hd0sLm/Vv2Tg+Ny5Qe1Ao9Zk4Ui6Bc7Xp",
    "odd": 'Zq7 <W&k>"é😀\\n%41~?>/Jv+9Ky',
}
KEY_FILE = (
    "-----BEGIN PRIVATE KEY-----\n"
    + base64.encodebytes(random.Random(1).randbytes(2200)).decode()
    + "-----END PRIVATE KEY-----\n"
)


def in_json(text, **options):
    return json.dumps(text, **options)[1:-1]


def all_escaped(text, digits):
    units = text.encode("utf-16-be").hex()
    return "".join("\\u" + digits(units[at : at + 4]) for at in range(0, len(units), 4))


def as_go(text):
    return re.sub("[<>&]", lambda found: all_escaped(found[0], str), in_json(text))


def b64(text):
    return base64.b64encode(text.encode()).decode()


def wrapped(text, width, end):
    return end.join(text[at : at + width] for at in range(0, len(text), width))


ESCAPED = {
    "plain": str,
    "url": quote,
    "url, nothing safe": lambda text: quote(text, safe=""),
    "url, more safe": lambda text: quote(text, safe="+&<"),
    "url, lower case": lambda text: re.sub("%..", lambda at: at[0].lower(), quote(text, safe="")),
    "url, every byte": lambda text: "%" + text.encode().hex("%"),
    "url twice": lambda text: quote(quote(text, safe="")),
    "form": quote_plus,
    "json": in_json,
    "json, utf-8": lambda text: in_json(text, ensure_ascii=False),
    "json, slashes": lambda text: in_json(text).replace("/", "\\/"),
    "json, go": as_go,
    "json, lower case": lambda text: all_escaped(text, str.lower),
    "json, upper case": lambda text: all_escaped(text, str.upper),
    "json thrice": lambda text: in_json(in_json(as_go(text).replace("/", "\\/"))),
    "url in json": lambda text: in_json(quote(text)).replace("/", "\\/"),
    "json in url": lambda text: quote(in_json(text).replace("/", "\\/")),
}
AROUND_BASE64 = {
    "plain": str,
    "url-safe, unpadded": lambda text: text.replace("+", "-").replace("/", "_").rstrip("="),
    "lf": lambda text: wrapped(text, 76, "\n"),
    "crlf": lambda text: wrapped(text, 64, "\r\n"),
    "in json": lambda text: in_json(in_json(wrapped(text, 20, "\r\n")).replace("/", "\\/")),
    "in url": lambda text: quote(wrapped(text, 20, "\n"), safe=""),
}


@pytest.fixture(params=SECRETS)
def secret(request):
    return SECRETS[request.param]


def logged(redactor, text, size, tmp_path):
    written = []
    log = Log(tmp_path / "log", redactor, written.append)
    data = text.encode()
    for at in range(0, len(data), size):
        log(1, data[at : at + size])
    log.close()
    return "".join(written)


@pytest.mark.parametrize("spell", ESCAPED.values(), ids=ESCAPED)
def test_an_escaped_secret_is_masked_and_its_neighbours_stay(secret, spell, tmp_path):
    redactor = Redactor({"KEY": secret})
    around = 'a\\n%20"{}" b\\t{}'
    text = around.format(spell(secret), spell(secret))
    assert redactor.text(text) == around.format(MASK, MASK)
    for size in (1, 7):
        assert logged(redactor, text, size, tmp_path) == around.format(MASK, MASK)


@pytest.mark.parametrize("spell", AROUND_BASE64.values(), ids=AROUND_BASE64)
@pytest.mark.parametrize("before", ["", "u", "u:"])
def test_base64_is_masked_at_each_alignment(secret, spell, before, tmp_path):
    redactor = Redactor({"KEY": secret})
    for after in ("", "\n"):
        text = f"<{spell(b64(before + secret + after))}>"
        redacted = redactor.text(text)
        assert re.fullmatch(r"<.{0,3}\[secret KEY\].{0,14}>", redacted, re.DOTALL)
        assert logged(redactor, text, 1, tmp_path) == redacted


@pytest.mark.parametrize("spell", [*ESCAPED.values(), b64], ids=[*ESCAPED, "base64"])
def test_no_cut_leaves_more_than_a_few_characters(spell):
    secret = SECRETS["token"]
    redactor = Redactor({"KEY": secret})
    text = spell(secret)
    few = 4 * max(len(spell(character)) for character in secret)
    mark = cut_mark(9)
    for at in range(1, len(text)):
        before, after = redactor.text(f"({text[:at]}{mark}{text[at:]})").split(mark)
        assert len(before.replace(MASK, "")) <= few and len(after.replace(MASK, "")) <= few


def test_a_key_file_is_masked_however_its_lines_end(tmp_path):
    redactor = Redactor({"KEY": KEY_FILE})
    crlf = KEY_FILE.replace("\n", "\r\n")
    for text in (KEY_FILE, crlf, in_json(crlf), quote_plus(KEY_FILE), b64(KEY_FILE.strip())):
        for redacted in (redactor.text(text), logged(redactor, text, 500, tmp_path)):
            assert re.fullmatch(r"(\[secret KEY\]|\s|\\[rn])+.?=*", redacted)


@pytest.mark.parametrize("end", ["", "100%", "\\u00", "w\n\n\n\n", "C:\\", "d0p"])
def test_ordinary_text_stays_as_it_is(end, tmp_path):
    redactor = Redactor(SECRETS | {"FILE": KEY_FILE})
    text = f'wJalr {{"a\\/b": "\\u00e9\\n"}} %2F %zz é\r\n{b64("no secret")}\n{end}'
    assert redactor.text(text) == text
    assert logged(redactor, text, 1, tmp_path) == text


def test_a_log_that_ends_inside_a_secret_hides_the_piece(secret, tmp_path):
    text = "a " + quote(secret, safe="")[:20]
    assert logged(Redactor({"KEY": secret}), text, 3, tmp_path) == "a […]"


def test_secrets_that_overlap_are_both_masked():
    redactor = Redactor({"A": "abcdefgh", "B": "efghijkl", "C": "bcdefg"})
    assert redactor.text("abcdefghijkl") == "[secret A][secret B]"


def test_indented_base64_and_a_shells_escapes_are_redacted():
    secret = "Horse$Battery`9" * 4
    redactor = Redactor({"KEY": secret})
    assert redactor.value("  " + wrapped(b64(secret), 20, "\n  ")) == "  " + MASK
    assert redactor.value(re.sub("[$`]", r"\\\g<0>", secret)) == MASK


@pytest.mark.parametrize("number", [12345678, -12345678, 12345678.0, 0.12345678, 912345678])
def test_a_secret_of_digits_is_masked_within_a_number(number):
    masked, other = Redactor({"PIN": "12345678"}).value([number, 7.5])
    assert ("PIN" in masked, "12345678" in masked, other) == (True, False, 7.5)
