#!/usr/bin/env bash
# Starts Podman and Docker's own engine for the tests, with a Debian base image made without any
# registry. Run it as root:
#   eval "$(scripts/engine.sh)"
set -euo pipefail
tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
socket=/run/vercel-eval-tests.sock
image=localhost/vercel-eval-base
mkdir -p "$tools"

# crun refuses hybrid cgroups, and Podman's own ulimits can exceed a small machine's hard limits.
export CONTAINERS_CONF="$tools/containers.conf"
cat >"$CONTAINERS_CONF" <<'CONF'
[engine]
runtime = "runc"
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
CONF

if ! podman image exists "$image"; then
    root=$(mktemp -d)
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p)
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$root" "$mirror"
    # Containers reach the package indexes as this machine does.
    cp -r /usr/local/share/ca-certificates "$root/usr/local/share/"
    chroot "$root" update-ca-certificates
    printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n' >"$root/etc/pip.conf"
    echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/no-sync"
    rm -r "$root"/var/cache/apt/* "$root"/usr/share/{doc,locale}
    chmod 755 "$root"
    tar -C "$root" -c . | podman import - "$image"
    rm -r "$root"
fi >&2

export DOCKER_HOST="unix://$socket"
if ! docker ps >/dev/null 2>&1; then
    setsid podman system service -t 0 "$DOCKER_HOST" </dev/null >"$tools/podman.log" 2>&1 &
    timeout 30 sh -c 'until docker ps >/dev/null 2>&1; do sleep 0.2; done'
fi

# This dockerd has its own socket and folders and no network, so it disturbs no other engine.
own=vercel-eval-tests-docker
dockerd_host="unix:///run/$own.sock"
if command -v dockerd >/dev/null; then
    if ! docker -H "$dockerd_host" ps >/dev/null 2>&1; then
        echo '{}' >"$tools/dockerd.json"
        rm -rf "/run/$own.pid" "/run/$own/containerd"
        setsid dockerd --config-file "$tools/dockerd.json" --host "$dockerd_host" \
            --data-root "/var/lib/$own" --exec-root "/run/$own" --pidfile "/run/$own.pid" \
            --bridge=none --iptables=false --ip-forward=false </dev/null >"$tools/dockerd.log" 2>&1 &
        timeout 90 sh -c "until docker -H $dockerd_host ps >/dev/null 2>&1; do sleep 0.2; done"
    fi
    if ! docker -H "$dockerd_host" image inspect "$image" >/dev/null 2>&1; then
        docker save "$image" | docker -H "$dockerd_host" load >&2
    fi
    echo "export TEST_DOCKERD_HOST=$dockerd_host"
fi
echo "export DOCKER_HOST=$DOCKER_HOST VERCEL_EVAL_DOCKER_BASE=$image"
