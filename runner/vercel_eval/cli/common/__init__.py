"""What the subcommands share: options, output, standard streams and signals."""
