"""Where pictures come from. Each kind of source is a client of the Catalog."""
