"""How the work is judged."""
