"""A sandbox's outgoing connections: to the services in `reach`, and to the hosts in `network`."""
