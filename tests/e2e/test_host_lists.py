"""A list of hosts under `network`. Every host here is a server of the test's own, on loopback."""

import io
import json
import socket
import ssl
import subprocess
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import grader, need_program, spec
from targets import on
from vercel_eval.network.allowlist import Address, Allowlist

FETCH = """
import sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url, timeout=20).read().decode())
    except OSError as error:
        print(getattr(error, "code", "unreachable"))
"""


@pytest.fixture
def serve(tmp_path):
    """Starts a server of the folder `site`. Programs send 127.0.0.2 to a proxy, and not 127.0.0.1."""
    servers = []
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("welcome")

    def start(address="127.0.0.2", tls=None):
        class Handler(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                server.seen.append(self.headers["Host"])

        server = ThreadingHTTPServer((address, 0), partial(Handler, directory=tmp_path / "site"))
        server.seen = []
        server.host = f"{address}:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def fetching(hosts, *urls, env=None):
    step = {"run": ["python3", "-c", FETCH, *urls], "env": env or {}, "save": "it"}
    return spec(sandboxes={"main": {"network": hosts}}, plan=[step, {"respond": "{{ it.stdout }}"}])


def lines(ran):
    return ran.passed().trial_file("trajectory.json")["steps"][-1]["message"].split()


@on("bubblewrap", "docker")
@pytest.mark.parametrize("honours_the_proxy", [True, False])
def test_only_listed_hosts_answer(anywhere, serve, honours_the_proxy):
    listed, other = serve(), serve()
    env = {} if honours_the_proxy else {"no_proxy": "*", "NO_PROXY": "*"}
    ran = anywhere.run(
        fetching([listed.host], f"http://{listed.host}", f"http://{other.host}", env=env)
    )
    assert lines(ran) == ["welcome", "403" if honours_the_proxy else "unreachable"]
    assert not other.seen
    if honours_the_proxy:
        assert ran.trial["refused_hosts"] == [other.host] and other.host in ran.stdout
        assert "not listed" in (ran.dir / ran.trial["dir"] / "logs/network.log").read_text()


@on("bubblewrap")
def test_a_listed_name_leads_to_loopback_only_if_that_address_is_listed(anywhere, serve):
    listed, other = serve("127.0.0.1"), serve("127.0.0.1")
    code = """
import http.client, os, sys
for port in sys.argv[1:]:
    proxy = http.client.HTTPConnection(os.environ["HTTP_PROXY"].removeprefix("http://"))
    proxy.request("GET", f"http://localhost:{port}/", headers={"Host": "elsewhere.example"})
    print(proxy.getresponse().status)
"""
    task = fetching(["localhost", listed.host])
    task["agent"]["plan"][0]["run"] = ["python3", "-c", code, listed.server_port, other.server_port]
    assert lines(anywhere.run(task)) == ["200", "403"]
    assert (listed.seen, other.seen) == ([f"localhost:{listed.server_port}"], [])


def publish(site, url):
    """Put a Python package, an npm package and a Git repository into `site`."""
    (site / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(site / "simple/tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    manifest = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(site / "tiny.tgz", "w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(json.dumps(manifest))
        archive.addfile(entry, io.BytesIO(json.dumps(manifest).encode()))
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{url}/tiny.tgz"}}}
    (site / "tiny").write_text(
        json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions})
    )
    commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first"
    subprocess.run(
        f"git init -q repo && cd repo && {commit} && git update-server-info",
        shell=True,
        cwd=site,
        check=True,
    )


@on("bubblewrap")
@pytest.mark.slow("download")
def test_pip_npm_git_and_curl_work_over_tls_for_listed_hosts_alone(anywhere, serve, tmp_path):
    for program in ("npm", "git", "curl", "openssl"):
        need_program(program)
    new_certificate = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert"
    new_certificate += " -subj /CN=test -addext subjectAltName=IP:127.0.0.2"
    new_certificate += ",DNS:localhost"  # through a proxy, npm takes an address for this name
    subprocess.run(new_certificate.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    listed, other = serve(tls=tls), serve(tls=tls)
    publish(tmp_path / "site", f"https://{listed.host}")
    uses = {
        "curl": "curl -fsS --cacert cert $URL",
        "git": "git -c http.sslCAInfo=cert clone -q $URL/repo/.git $(mktemp -d)",
        "pip": "pip install -q --disable-pip-version-check --retries 0 --force-reinstall"
        " --cert cert -i $URL/simple tiny",
        "npm": "npm install -g --no-audit --no-update-notifier --fetch-retries 0"
        " --cafile cert --registry $URL tiny",
    }
    checks = []
    for name, command in uses.items():
        checks.append(
            grader(f"! {command}", f"{name} is refused", env={"URL": f"https://{other.host}"})
        )
        checks.append(grader(command, f"{name} works", env={"URL": f"https://{listed.host}"}))
    task = spec(
        images={"tools": {"base": "python", "npm": ["semver@7.7.2"]}},
        sandboxes={"main": {"image": "tools", "network": [listed.host]}},
        seed=[{"write": "cert", "from": str(tmp_path / "cert")}],
        checks=checks,
    )
    assert anywhere.run(task).passed().trial["refused_hosts"] == [other.host]
    assert not other.seen


@on("unisolated", "vercel")
def test_a_list_that_cannot_be_enforced_is_refused(anywhere):
    ran = anywhere.run(fetching(["127.0.0.1:8080"]))
    assert ran.code == 2 and ("cannot enforce" in ran.stderr or "takes no port" in ran.stderr)


@pytest.mark.parametrize(
    ("host", "port", "is_named"),
    [
        ("packages.example", 443, True),
        ("Packages.Example.", 22, True),
        ("a.packages.example", 443, False),
        ("a.b.files.example", 443, True),
        ("files.example", 443, False),
        ("myfiles.example", 443, False),
        ("other.example\0.files.example", 443, False),
        ("api.example", 8443, True),
        ("api.example", 443, False),
    ],
)
def test_which_names_a_list_covers(host, port, is_named):
    hosts = Allowlist(["packages.example", "*.files.example", "API.example:8443"])
    assert hosts.is_listed(Address(host, port)) == is_named


@pytest.mark.parametrize(
    ("address", "is_let_through"),
    [
        ("93.184.216.34", True),
        ("10.0.0.5", True),
        ("10.0.0.6", False),
        ("127.0.0.1", False),
        ("169.254.1.1", False),
        ("100.64.0.1", False),
        ("0.0.0.0", False),
        ("::1", False),
        ("::ffff:192.168.0.1", False),
        ("fd00::1", False),
    ],
)
def test_which_addresses_a_list_lets_through(address, is_let_through):
    hosts = Allowlist(["packages.example", "10.0.0.5", "127.0.0.1:8080"])
    assert hosts.allows_address(Address(address, 443)) == is_let_through


@on("bubblewrap")
def test_a_listed_host_that_is_down_excuses_a_failure_and_an_odd_port_does_not(anywhere):
    def status(listed, url):
        content = fetching([listed], url)
        content["scoring"]["checks"] = [{"name": "got it", "response": {"equals": "welcome"}}]
        return anywhere.run(content).trial["status"]

    with socket.socket() as closed:
        closed.bind(("127.0.0.2", 0))
        host = f"127.0.0.2:{closed.getsockname()[1]}"
        assert status(host, f"http://{host}") == "error"
        assert status("127.0.0.2", f"http://{host}") == "fail"


@pytest.mark.parametrize(
    ("host", "port", "promised"),
    [
        ("a.example", 443, [443, 80]),
        ("a.example", 8080, []),
        ("b.example", 8080, [8080]),
        ("made-up.c.example", 443, []),
    ],
)
def test_which_ports_a_list_promises(host, port, promised):
    hosts = Allowlist(["a.example", "b.example:8080", "*.c.example"])
    assert hosts.expected_ports(Address(host, port)) == promised
