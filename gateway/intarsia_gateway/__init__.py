"""The ways in: the web gateway and the command line."""
