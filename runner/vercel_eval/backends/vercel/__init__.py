"""Sandboxes on Vercel Sandbox, through the official SDK."""
