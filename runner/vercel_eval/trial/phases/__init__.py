"""One module for each phase. `trial.interpreter` lists them in order."""
