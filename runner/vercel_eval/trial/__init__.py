"""Takes one trial through the seven phases. Start reading at `interpreter`."""
