"""Image search by picture, or by parts of one. Programs start at `intarsia.client`."""
