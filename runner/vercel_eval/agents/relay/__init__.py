"""Lets a program in a sandbox use a model, while the key and the records stay in the runner."""
