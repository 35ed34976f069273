"""Dockerfile images on Vercel.

Docker runs in the builder only. The finished image is unpacked into the snapshot, and each supervisor enters it by
`chroot`, so a trial neither waits for a daemon nor puts a second network between its commands and the firewall.
"""

import json
import shlex

from vercel_eval.backends import debian
from vercel_eval.backends.protocol import Recipe
from vercel_eval.spec.sources import Source

ENTER = "/opt/image/enter"
_ROOT = "/opt/image/rootfs"
_START_DOCKER = f"""{debian.AS_ROOT}
$root sh -c 'dockerd >/tmp/dockerd.log 2>&1 &'
for attempt in $(seq 60); do $root docker info >/dev/null 2>&1 && exit; sleep 0.5; done
cat /tmp/dockerd.log >&2; echo "dockerd did not start" >&2; exit 1"""
_WRITE_ENTRY = f"""import json, shlex, sys
config = json.load(sys.stdin)
env = shlex.join(["HOME=/root", *(config["Env"] or [])])
folder = shlex.quote(config["WorkingDir"] if config["WorkingDir"].strip("/") else "/workspace")
print(f'''set -e
for each in proc dev; do mkdir -p {_ROOT}/$each; mount --rbind /$each {_ROOT}/$each; done
cp --remove-destination /etc/resolv.conf /etc/hosts {_ROOT}/etc/
exec chroot {_ROOT} env -i {{env}} sh -c 'mkdir -p "$0"; cd "$0"; exec python3 "$@"' {{folder}} "$@"''' + " ")"""


def recipe(dockerfile: Source, context: Source) -> Recipe:
    tag = f"vercel-eval-{dockerfile.digest[:12]}{context.digest[:12]}"
    with_python = f"FROM {tag}\nUSER 0\nRUN {json.dumps(['sh', '-c', debian.ENSURE_PYTHON])}"
    build = f"{debian.AS_ROOT}; $root docker build --force-rm --network host --tag {tag}"
    unpack = f"""{debian.AS_ROOT}
mkdir -p {_ROOT}
container=$($root docker create {tag} sh)
$root docker export --output /tmp/image.tar "$container"
$root tar -xf /tmp/image.tar -C {_ROOT} --numeric-owner --anchored --exclude 'dev/*'
$root docker image inspect --format '{{{{json .Config}}}}' {tag} | python3 -c {shlex.quote(_WRITE_ENTRY)} > {ENTER}
$root docker rm "$container"
$root docker rmi {tag}
$root rm -r /tmp/image.tar /tmp/build
$root pkill -x dockerd || true"""
    return Recipe(
        "vercel/sandbox/ubuntu",
        commands=(
            debian.unless("command -v dockerd", ["docker.io", "docker-buildx"]),
            _START_DOCKER,
            f"mkdir -p /tmp/build/context; {build} --file /tmp/build/Dockerfile /tmp/build/context",
            f"printf '%s\\n' {shlex.quote(with_python)} > /tmp/build/python; {build} - < /tmp/build/python",
            unpack,
        ),
        files={"/tmp/build/Dockerfile": dockerfile, "/tmp/build/context": context},
    )
