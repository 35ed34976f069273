import pytest
from slugs import slug


@pytest.mark.parametrize("limit", [7, 13])
def test_only_whole_words_are_kept(limit):
    assert slug("Summer closing days", limit) == "summer"


def test_a_word_that_just_fits_is_kept():
    assert slug("Summer closing days", 14) == "summer-closing"


def test_a_long_first_word_is_cut():
    assert slug("Internationalisation now", 5) == "inter"


def test_other_alphabets_are_spelt_in_ascii():
    assert slug("Crème brûlée, Straße") == "creme-brulee-strasse"
