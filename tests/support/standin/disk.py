"""A sandbox's root folder, and the parts of the host that show through it."""

import os
import subprocess
from pathlib import Path

# Every executable in this folder comes first on a sandbox's PATH.
SHIMS = Path(__file__).with_name("shims")
SYSTEM = [Path("/usr"), Path("/bin"), Path("/sbin"), *Path("/").glob("lib*")]
ETC = "alternatives ssl/certs ssl/openssl.cnf ld.so.cache pip.conf npmrc resolv.conf os-release"
TRUST = {
    name: os.environ[name]
    for name in ("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
    if os.path.isfile(os.environ.get(name, ""))
}
ENV = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/vercel",
    "USER": "ubuntu",
    **TRUST,
}
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\nubuntu:x:1000:1000::/vercel:/bin/bash\n",
    "etc/group": "root:x:0:\nubuntu:x:1000:\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


def create(root, hosts_file):
    for name in ("etc", "home", "opt", "root", "run", "tmp", "var/tmp", "vercel"):
        (root / name).mkdir(parents=True)
    for name in ("tmp", "var/tmp"):
        (root / name).chmod(0o1777)
    for name, text in FILES.items():
        (root / name).write_text(text)
    for path in SYSTEM:
        if path.is_symlink():
            (root / path.name).symlink_to(path.readlink())
    if hosts_file:
        (root / "etc/hosts").write_text("127.0.0.1 localhost sandbox\n")
    # One user of the host owns all of this, so modes have to stand for "owned by root".
    for name in ("etc", "home", "opt", "root", "run", "var", "."):
        (root / name).chmod(0o555)


def mounts(root):
    shared = [str(path) for path in SYSTEM if not path.is_symlink()]
    shared += [f"/etc/{name}" for name in ETC.split()] + ["/var/lib/dpkg"]
    shared += sorted(
        {path for path in TRUST.values() if not path.startswith(("/etc/ssl/certs/", "/usr/"))}
    )
    flags = ["--bind", root, "/", "--proc", "/proc", "--dev", "/dev"]
    for path in shared:
        flags += ["--ro-bind-try", path, path]
    if os.environ.get("VERCEL_EVAL_DOCKER_BASE") and (
        engine := os.environ.get("DOCKER_HOST", "")
    ).startswith("unix://"):
        flags += [
            "--bind-try",
            engine.removeprefix("unix://"),
            "/var/run/docker.sock",
        ]  # see shims/dockerd
    return [*flags, "--ro-bind", SHIMS, "/usr/local/sbin"]


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)


def remove(path):
    # A sandbox may leave folders that even their owner cannot enter.
    if subprocess.run(["rm", "-rf", path], stderr=subprocess.DEVNULL).returncode:
        subprocess.run(["chmod", "-R", "u+rwX", path])
        subprocess.run(["rm", "-rf", path])
