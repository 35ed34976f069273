"""Takes one trial through the seven phases."""
