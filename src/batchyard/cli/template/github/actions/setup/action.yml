name: Set up batchyard
description: Installs requirements.txt, and the Pulumi CLI of the same version as its SDK, into .venv
runs:
  using: composite
  steps:
    - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
      with:
        python-version: "3.12"
    - shell: bash
      run: |
        python -m venv .venv
        .venv/bin/pip install --quiet --no-compile -r requirements.txt
        .venv/bin/python -c "from pulumi.automation import PulumiCommand; PulumiCommand.install(root='.venv')"
        echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
