"""Imports evals in the format of `@vercel/agent-eval`."""
