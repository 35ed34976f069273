"""Who does the task."""
