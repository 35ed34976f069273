"""Shows runs, trials and the problems of a spec on a terminal."""
