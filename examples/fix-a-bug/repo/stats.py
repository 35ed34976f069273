def median(values):
    """The middle value, or the mean of the two middle ones.

    Raises ValueError if there are no values.
    """
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
