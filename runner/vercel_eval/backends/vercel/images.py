"""The recipe for each kind of image on Vercel: a named base, a public image or a Dockerfile.

For the last two, Docker runs in the builder only. The finished image is unpacked into the snapshot,
and each supervisor enters it by `chroot`. So a trial does not wait for a daemon, and there is no
second network between its commands and the firewall.
"""

import json
import shlex
from dataclasses import replace

from vercel_eval.backends import debian
from vercel_eval.backends.protocol import Recipe
from vercel_eval.errors import Fault
from vercel_eval.sandbox.python_search import python_script
from vercel_eval.spec.host.dockerignore import ENGINE_IGNORE_FILES
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Image
from vercel_eval.text import digest

DEFAULT_IMAGE = "vercel/sandbox/universal:latest"
_IMAGES = {"node22": "vercel/sandbox/node:22", "node24": "vercel/sandbox/node:24"}
# Vercel lists no 3.13 image, but its default one has uv.
_PYTHON_313 = (
    'UV_PYTHON_INSTALL_DIR="$IMAGE_PREFIX/python" UV_PYTHON_BIN_DIR="$IMAGE_PREFIX/bin" '
    "uv python install 3.13; "
    'ln -sf python3.13 "$IMAGE_PREFIX/bin/python3"; '
    'python3 -c "import sys; sys.exit(sys.version_info[:2] != (3, 13))"'
)

# Where a Dockerfile image has the script that runs a supervisor inside the unpacked image.
ENTRY_SCRIPT = "/opt/image/enter"
_DOCKERFILE = "/tmp/build/Dockerfile"
_ROOT = "/opt/image/rootfs"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # Docker's default
_START_DOCKER = """dockerd >/tmp/dockerd.log 2>&1 &
for attempt in $(seq 60); do docker info >/dev/null 2>&1 && exit; sleep 0.5; done
cat /tmp/dockerd.log >&2; echo "dockerd did not start" >&2; exit 1"""
_START_INSIDE = 'mkdir -p "$0"; cd "$0"\n' + python_script('"$@"')
# Reads the image's configuration from stdin, and prints the script that enters the image and there
# runs the script in its argument.
# Docker leaves out the fields that are not set.
_WRITE_ENTRY = f"""import json, shlex, sys
config = json.load(sys.stdin)
env = shlex.join(["HOME=/root", "PATH={_PATH}", *(config.get("Env") or [])])
workdir = config.get("WorkingDir") or "/"
folder = shlex.quote(workdir if workdir.strip("/") else "/workspace")
print(f'''set -e
for each in proc dev; do mkdir -p {_ROOT}/$each; mount --rbind /$each {_ROOT}/$each; done
cp --remove-destination /etc/resolv.conf /etc/hosts {_ROOT}/etc/
exec chroot {_ROOT} env -i {{env}} sh -c {{shlex.quote(sys.argv[1])}} {{folder}} "$@"''' + " ")"""


def public_image(image: Image) -> str | None:
    """Return the image of another registry that `base` names, if it names none for Vercel."""
    if isinstance(image.base, str) or "vercel" in image.base:
        return None
    return image.base.get("docker")


def with_image_advice(fault: Fault, image: str | None) -> Fault:
    """Add to a failure to create a sandbox where Vercel looks for `image`, if that is the cause."""
    if not image or image.startswith("vercel/sandbox/") or "image" not in str(fault).lower():
        return fault
    return Fault(
        f"{fault}; Vercel looks for `{image}` in the project's own registry. "
        "For a public image, write `base: {docker: REF}` or a `dockerfile`"
    )


def recipe(image: Image) -> Recipe:
    if image.dockerfile and image.context:
        return _dockerfile_recipe(image.dockerfile, image.context)
    public = public_image(image)
    if public:
        return _public_image_recipe(public)
    if isinstance(image.base, str):
        base = _IMAGES.get(image.base, DEFAULT_IMAGE)
    else:
        base = image.base["vercel"]
    commands = debian.runtime_commands(image)
    if image.base == "python3.13":
        commands.insert(0, _PYTHON_313)
    return Recipe(base, tuple(commands), in_stages=True)


def _dockerfile_recipe(dockerfile: Source, context: Source) -> Recipe:
    """Return the recipe that builds the Dockerfile, adds Python, and unpacks the result."""
    building = _docker_build_recipe(f"vercel-eval-{dockerfile.digest[:12]}{context.digest[:12]}")
    return replace(building, files={_DOCKERFILE: dockerfile, "/tmp/build/context": context})


def _public_image_recipe(reference: str) -> Recipe:
    """Return the recipe for an image of a public registry, which Vercel cannot start from."""
    building = _docker_build_recipe(f"vercel-eval-{digest(reference)[:24]}")
    write = f"mkdir -p /tmp/build; printf 'FROM %s\\n' {shlex.quote(reference)} > {_DOCKERFILE}"
    return replace(building, commands=(write, *building.commands))


def _docker_build_recipe(tag: str) -> Recipe:
    with_python = f"FROM {tag}\nUSER 0\nRUN {json.dumps(['sh', '-c', debian.ENSURE_PYTHON])}"
    build = f"docker build --force-rm --network host --tag {tag}"
    ignore_files = " ".join(f"/tmp/build/context/{name}" for name in ENGINE_IGNORE_FILES)
    build_image = (
        f"mkdir -p /tmp/build/context; rm -f {ignore_files}; "
        f"{build} --file {_DOCKERFILE} /tmp/build/context"
    )
    add_python = (
        f"printf '%s\\n' {shlex.quote(with_python)} > /tmp/build/python; "
        f"{build} - < /tmp/build/python"
    )
    unpack = f"""mkdir -p {_ROOT}
container=$(docker create {tag} sh)
docker export --output /tmp/image.tar "$container"
tar -xf /tmp/image.tar -C {_ROOT} --numeric-owner --anchored --exclude 'dev/*'
docker image inspect --format '{{{{json .Config}}}}' {tag} \
| python3 -c {shlex.quote(_WRITE_ENTRY)} {shlex.quote(_START_INSIDE)} > {ENTRY_SCRIPT}
docker rm "$container"
docker rmi {tag}
rm -r /tmp/image.tar /tmp/build
pkill -x dockerd || true"""
    return Recipe(
        "vercel/sandbox/ubuntu",
        commands=(
            debian.install_unless("command -v dockerd", ["docker.io", "docker-buildx"]),
            _START_DOCKER,
            build_image,
            add_python,
            unpack,
        ),
    )
