"""The typed records: what each file of a run's folder holds."""
