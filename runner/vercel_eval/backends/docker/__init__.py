"""Sandboxes in containers, through the `docker` client, which Podman can serve too."""
