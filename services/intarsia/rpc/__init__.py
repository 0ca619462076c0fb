"""gRPC plumbing: servers, channels, and what travels with a call."""
