"""Speed targets, each a ratio of two measurements in one run."""
