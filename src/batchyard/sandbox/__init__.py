"""A local stand-in for Azure, under which the unmodified program runs with the real Pulumi engine and SDKs."""
