"""Pure functions from the spec to names, hashes, grants and request bodies."""
