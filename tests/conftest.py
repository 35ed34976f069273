import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("harness", "trajectories")

from bare_sandboxes import open_factory  # noqa: E402, F401
from fork_server import ADDRESS_VARIABLE, fork_server  # noqa: E402
from harness import ROOT, Cli, eventually, need_program, running  # noqa: E402
from providers import Providers  # noqa: E402
from standin.account import LIMITS  # noqa: E402
from standin.handle import Standin  # noqa: E402
from targets import FURTHER_TARGETS, TARGETS  # noqa: E402
from time_slices import call_clock, no_workers  # noqa: E402, F401

os.environ.update(
    # Images are cached by content, so sharing them between tests, and between runs of the suite, is safe.
    XDG_CACHE_HOME=str(ROOT / ".tools" / "test-cache"),
    DO_NOT_TRACK="1",
    HARBOR_TELEMETRY="0",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    VERCEL_TELEMETRY_DISABLED="1",
)

# By default Hypothesis fails a test whose examples are slow, as any are on a busy machine.
settings.register_profile("untimed", deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("untimed")


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="start a new Python for every command")


def pytest_configure(config):
    """Start one fork server, which xdist's workers find through the environment."""
    if hasattr(config, "workerinput") or config.getoption("cold"):
        return
    stack = ExitStack()
    config.add_cleanup(stack.close)
    has_workers = bool(config.getoption("numprocesses", None))
    os.environ[ADDRESS_VARIABLE] = stack.enter_context(fork_server(preload_now=has_workers))


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by the marker
def pytest_collection_modifyitems(items):
    """Mark the tests that run on a container engine as slow."""
    for item in items:
        target = item.callspec.params.get("target") if hasattr(item, "callspec") else None
        if target in ("docker", "dockerd"):
            item.add_marker(pytest.mark.slow("engine"))


@pytest.fixture(params=["alone", pytest.param("with-harbor", marks=pytest.mark.slow("download"))])
def with_harbor(request):
    """Run a test twice: without Harbor, and with Harbor to validate its trajectories."""
    return request.param == "with-harbor"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def cli(tmp_path, request):
    """Every test that uses the command also shows that it left no process behind."""
    cli = Cli(tmp_path, cold=bool(request.node.get_closest_marker("cold")))
    yield cli
    for process in cli.started:
        if process.poll() is None:
            process.kill()
            process.communicate()
    eventually(lambda: not running(str(cli.state)), 10)


@pytest.fixture
def providers(cli):
    """The stand-in for model providers, to which `cli` sends every request for a model."""
    with Providers(cli) as providers:
        yield providers


@pytest.fixture(scope="session")
def standin_process():
    need_program("bwrap")
    with Standin() as standin:
        yield standin


@pytest.fixture
def standin(standin_process):
    standin_process.clear_calls()
    yield standin_process
    standin_process.faults()
    standin_process.limits(**LIMITS)


@pytest.fixture(params=list(TARGETS))
def target(request):
    return (TARGETS | FURTHER_TARGETS)[request.param](request)


@pytest.fixture
def anywhere(cli, target):
    """The command, on each backend in turn."""
    cli.flags, cli.env = target.flags, cli.env | target.env
    return cli
