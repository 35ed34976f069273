"""A sandbox's ways out: to the services that it may reach, and to the hosts that it lists."""
