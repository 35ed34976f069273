"""The backends, which create and remove sandboxes, and the code that they share."""
