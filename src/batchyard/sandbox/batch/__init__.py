"""The Batch service: its pools, nodes and jobs, and its data plane."""
