"""Work that takes several calls to the Catalog: feeding, reindexing, removal and backups."""
