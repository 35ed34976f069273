"""Run an agent eval from one YAML file."""
