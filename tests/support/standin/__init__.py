"""A loopback stand-in for the Vercel Sandbox API. Tests use `handle.Standin`."""
