"""What a collection holds besides codes, and the rules for changing it."""
