"""The life of a listening process, with its settings and logs."""
