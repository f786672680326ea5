"""Azure Resource Manager, and the azure-native provider in front of it."""
