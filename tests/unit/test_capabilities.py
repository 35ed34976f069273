import pytest

from vercel_eval.backends import protocol
from vercel_eval.backends.protocol import Capabilities
from vercel_eval.backends.registry import BACKENDS, capabilities


class DeclaresNothing:
    def __init__(self, settings, notify):
        raise AssertionError("no client may be made")


class UsesTheNameForSomethingElse(DeclaresNothing):
    capabilities = ("NET_ADMIN",)


def test_what_the_built_in_backends_declare():
    assert capabilities("local") == Capabilities(
        remote=False, host_settings=("root", "images"), needs_proxy=True, shares_loopback=True
    )
    assert capabilities("docker") == Capabilities(
        remote=False, host_settings=("engine",), needs_proxy=True
    )
    assert capabilities("vercel") == Capabilities(remote=True, host_settings=())


@pytest.mark.parametrize("backend", [DeclaresNothing, UsesTheNameForSomethingElse])
def test_a_backend_that_declares_none_gets_the_defaults(monkeypatch, backend):
    monkeypatch.setitem(BACKENDS, "outsider", f"{__name__}:{backend.__name__}")
    assert capabilities("outsider") == Capabilities(remote=False, host_settings=())


def test_plug_ins_can_import_the_released_names():
    assert protocol.Fit is protocol.Admission
    assert protocol.host_fit is protocol.admit_on_host
