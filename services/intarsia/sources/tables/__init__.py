"""Tables of items: CSV and JSON Lines."""
