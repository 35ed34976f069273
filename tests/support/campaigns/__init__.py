"""Two campaigns that try to get a wrong grade: destructive agents, and faults in the runner."""
