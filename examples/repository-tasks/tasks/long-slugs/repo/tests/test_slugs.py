from slugs import slug


def test_punctuation_is_dropped():
    assert slug("Hello, world!") == "hello-world"
