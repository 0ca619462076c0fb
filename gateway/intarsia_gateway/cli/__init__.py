"""The command line. Its modules import little, so that `--help` answers at once."""
