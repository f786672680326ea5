name: batchyard
description: An Azure Batch environment
runtime:
  name: python
  options:
    virtualenv: .venv
