"""Azure Batch environments as one Pulumi stack config."""
