# Copy to .github/workflows/asynclint.yml. Replace OWNER with the account that hosts asynclint.
name: asynclint

on:
  push:
    branches: [main]
  pull_request:

permissions:
  actions: read # for the upload, in a private repository
  contents: read
  security-events: write

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # If the kernels are generated, write their MLIR to kernels/ here.
      - uses: OWNER/asynclint@main
        with:
          paths: kernels
          format: sarif
          output: asynclint.sarif
          args: --source-locations
      - uses: github/codeql-action/upload-sarif@v4
        # Findings fail the step above, and must be uploaded all the same.
        if: always() && hashFiles('asynclint.sarif') != ''
        with:
          sarif_file: asynclint.sarif
          category: asynclint
