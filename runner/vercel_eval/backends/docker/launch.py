"""The command that starts a container's supervisor."""

from vercel_eval.backends import debian
from vercel_eval.sandbox.boot import portable

# For a start that fails: Podman can drop the last output of a container with unread input.
DISCARD_PROGRAM = f"head -c {len(portable().program)} >/dev/null 2>&1"
# The first start saves the image's ENV and WORKDIR in a file, so that they survive a snapshot
# however the engine takes it. It also saves a link to the supervisor's Python, which a later
# build step may remove, and which the snapshots of earlier versions lack.
# Every supervisor but the first raises its OOM score, because the whole container would stop if
# the kernel killed the first.
_LAUNCH = f"""set -e
[ $$ = 1 ] || echo 900 2>&- > /proc/self/oom_score_adj || true
if [ ! -f /opt/image/env ]; then
  exec 3<&0
  trap '{DISCARD_PROGRAM} <&3 || true' EXIT
  {{ {debian.ENSURE_PYTHON}; }} </dev/null >&2
  trap - EXIT
  exec 3<&-
  mkdir -p /opt/image
  [ "$PWD" != / ] || {{ mkdir -p /workspace; cd /workspace; }}
  export PWD IMAGE_PREFIX=/opt/image
  export -p > /opt/image/env
  ln -sf "$runner_python" /opt/image/runner-python
fi
. /opt/image/env
mkdir -p "$PWD"
cd "$PWD"
[ -x /opt/image/runner-python ] || exec python3 "$@"
exec "$(readlink /opt/image/runner-python)" "$@"
"""


def launch_arguments() -> tuple[str, ...]:
    return ("-c", _LAUNCH, "sh", *portable().arguments)
