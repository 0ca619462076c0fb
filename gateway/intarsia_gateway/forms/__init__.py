"""What the command line and the pages both parse and print."""
