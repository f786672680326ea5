"""Declares the Azure Batch environment that the stack config describes."""

import pulumi

from batchyard.components import Environment, load_config


async def main() -> pulumi.Inputs:
    config = await load_config()
    return Environment(config).outputs


pulumi.run(main)
