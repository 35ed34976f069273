"""Records what a variant does to the states and files of its trial."""
