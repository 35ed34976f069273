"""The rules that turn a spec and the results of its variants into findings."""
