"""Scripted ways to pass without doing the task, made from what the plan was seen to do."""
