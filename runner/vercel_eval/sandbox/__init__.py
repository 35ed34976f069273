"""The supervisor that runs in every sandbox, and the runner's end of the stream to it."""
