"""One module for each phase. `trial.interpreter` lists the phases in order."""
