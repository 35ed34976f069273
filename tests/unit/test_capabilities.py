from vercel_eval.backends.protocol import Capabilities
from vercel_eval.backends.registry import BACKENDS, capabilities


class DeclaresNothing:
    def __init__(self, settings, notify):
        raise AssertionError("no client may be made")


def test_a_backend_that_declares_none_gets_the_defaults(monkeypatch):
    monkeypatch.setitem(BACKENDS, "outsider", f"{__name__}:DeclaresNothing")
    assert capabilities("outsider") == Capabilities(remote=False, host_settings=())
