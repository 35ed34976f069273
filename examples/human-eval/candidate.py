"""Loads the agent's code, then calls its function each time that grade.py sends arguments."""

import os
import pickle
import sys
import types


def plain(value):
    """`value` with built-in containers in place of their subclasses, such as `Counter`."""
    if isinstance(value, dict):
        return {plain(key): plain(each) for key, each in value.items()}
    for container in (list, tuple, set):
        if isinstance(value, container):
            return container(map(plain, value))
    return value


def serve(sources, name, requests, results):
    """Never returns. The process ends with an exception, or when grade.py kills it."""
    os.dup2(2, 1)  # what the code prints must not be taken for the grader's words
    module = sys.modules["reply"] = types.ModuleType("reply")
    for source in sources:
        exec(source, vars(module))
    function = getattr(module, name)
    while True:
        arguments = pickle.load(requests)
        pickle.dump(plain(function(*arguments)), results)
        results.flush()
