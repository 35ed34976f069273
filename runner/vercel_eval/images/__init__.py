"""Builds a spec's images, and caches them as snapshots across runs."""
