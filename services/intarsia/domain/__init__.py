"""The vocabulary that every part shares: features, codes, queries, locations, ids and limits."""
