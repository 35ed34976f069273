"""Only the runner's own install commands get the host's credentials for pip and npm."""

import base64
import io
import json
import os
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import grader, need_program, spec
from targets import on
from vercel_eval.records.types.resources import BUILD_STDOUT

PASSWORD = "MADEUP-pip-password-456"
TOKEN = "MADEUP-npm-token-123"
LOGINS = ("Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode(), f"Bearer {TOKEN}")
LOCAL = on("bubblewrap", "unisolated")
SHOW = 'env; cat "$PIP_CONFIG_FILE" "$NPM_CONFIG_USERCONFIG" "${TMPDIR:-/tmp}"/*/* || true'


def wheel():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("tiny.py", "")
        about = "Metadata-Version: 2.1\nName: tiny\nVersion: 1"
        archive.writestr("tiny-1.dist-info/METADATA", about)
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    return packed.getvalue()


def npm_package(postinstall):
    manifest = {"name": "tiny", "version": "1.0.0", "scripts": {"postinstall": postinstall}}
    content = json.dumps(manifest).encode()
    entry = tarfile.TarInfo("package/package.json")
    entry.size = len(content)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture
def registry():
    """Serves its `files` to clients that log in."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = self.headers["Authorization"] in LOGINS
            body = server.files.get(self.path, b"") if allowed else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.address = f"127.0.0.1:{server.server_port}"
        server.files = {
            "/simple/tiny/": b'<a href="/tiny-1-py3-none-any.whl">tiny</a>',
            "/tiny-1-py3-none-any.whl": wheel(),
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def host(anywhere, registry):
    """The command, on a host whose settings files log in to `registry`."""
    anywhere.own_cache()
    for name in os.environ:
        if name.upper().startswith(("PIP_", "NPM_CONFIG_")) or name.upper().endswith("_PROXY"):
            anywhere.env[name] = None
    at = registry.address
    pip = f"[global]\nindex-url = http://me:{PASSWORD}@{at}/simple\n"
    npm = f"registry=http://{at}/\n//{at}/:_authToken={TOKEN}\n"
    anywhere.env["PIP_CONFIG_FILE"] = str(anywhere.write("pip.conf", pip))
    anywhere.env["NPM_CONFIG_USERCONFIG"] = str(anywhere.write("npmrc", npm))
    return anywhere


def with_image(image, *checks):
    checks = checks or [grader("true")]
    return spec(images={"i": image}, sandboxes={"main": {"image": "i"}}, checks=checks)


def assert_nothing_leaked(host, ran):
    files = [path for path in host.folder.rglob("*") if path.is_file() and not path.is_symlink()]
    written = [path for path in files if host.work not in path.parents]
    assert [path for path in written if b"MADEUP" in path.read_bytes()] == []
    assert "MADEUP" not in ran.text


@on("bubblewrap", "unisolated", "docker")
def test_run_gets_addresses_and_no_credentials(host):
    host.env |= {
        "PIP_INDEX_URL": "http://me:MADEUP-1@127.0.0.1:9/simple",
        "PIP_FIND_LINKS": "http://127.0.0.1:9/a?signature=MADEUP-2 http://MADEUP-3@127.0.0.1:9/b",
        "npm_config_registry": "http://me:MADEUP@4@127.0.0.1:9/npm",
        "NPM_CONFIG_UNHEARD_OF": "MADEUP-5",
        "ALL_PROXY": None if "--backend=docker" in host.flags else "me:MADEUP-6@127.0.0.1:9",
    }
    seen = grader("cat seen", contains="PIP_INDEX_URL=http://127.0.0.1:9/simple")
    ran = host.run(with_image({"run": [f"({SHOW}) | tee seen"]}, seen)).passed()
    assert "npm_config_registry=http://127.0.0.1:9/npm" in (ran.dir / BUILD_STDOUT).read_text()
    assert_nothing_leaked(host, ran)


@LOCAL
def test_the_runners_pip_logs_in_and_the_specs_own_does_not(host, registry):
    run = [
        f"pip config list | grep -F http://{registry.address}/simple",
        "if pip download -q tiny; then exit 1; fi",
        f"({SHOW}) > seen",
    ]
    ran = host.run(with_image({"pip": ["tiny"], "run": run}, grader("python3 -c 'import tiny'")))
    assert_nothing_leaked(host, ran.passed())


@LOCAL
def test_an_agents_install_is_treated_alike(host):
    install = {"pip": ["tiny"], "run": [f"({SHOW}) | tee seen"]}
    task = spec(agents={"mine": {"install": install, "command": {"run": "true"}}})
    ran = host.run(task, "--agent=mine", "--allow-unisolated").passed()
    assert ran.read("packages.json")[-1]["pip"]["tiny"] == "1"
    assert_nothing_leaked(host, ran)


@on("bubblewrap")
def test_what_an_install_prints_is_redacted(host, registry):
    need_program("npm")
    registry.files["/tiny.tgz"] = npm_package(
        'cat "$PIP_CONFIG_FILE" "$NPM_CONFIG_USERCONFIG"; false'
    )
    ran = host.run(with_image({"npm": [f"http://{registry.address}/tiny.tgz"]}))
    assert ran.outcome == (3, "error", "build")
    assert "_authToken = [secret pip or npm" in ran.text
    assert_nothing_leaked(host, ran)


@on("bubblewrap")
def test_an_image_in_which_a_package_saved_a_credential_is_refused(host, registry):
    need_program("npm")
    registry.files["/tiny.tgz"] = npm_package('cp "$NPM_CONFIG_USERCONFIG" saved')
    ran = host.run(with_image({"npm": [f"http://{registry.address}/tiny.tgz"]}))
    assert ran.outcome == (3, "error", "build")
    assert "node_modules/tiny/saved" in ran.trial["failure"]["message"]
    assert_nothing_leaked(host, ran)


@on("bubblewrap")
def test_a_broken_settings_file_is_named_and_not_quoted(host):
    host.write("pip.conf", f"index-url = http://me:{PASSWORD}@127.0.0.1:9\n")
    ran = host.run(with_image({"run": ["true"]}))
    assert "pip.conf is not a valid settings file" in ran.trial["failure"]["message"]
    assert_nothing_leaked(host, ran)
