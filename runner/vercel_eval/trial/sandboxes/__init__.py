"""A trial's sandboxes: their snapshots and services, the routes between them, and their reuse."""
