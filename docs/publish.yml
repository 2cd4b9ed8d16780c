# Copy to .github/workflows/, in a project that has the files of `torchmatrix init`.
# Each cell is a job of its own; their results become one page on GitHub Pages.
name: compatibility
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
permissions:
  contents: read
env:
  # What pip is to install: a path, a git URL or a requirement. Set it in the repository's variables.
  TORCHMATRIX: ${{ vars.TORCHMATRIX }}

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      cells: ${{ steps.list.outputs.cells }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: pip install "$TORCHMATRIX"
      - id: list
        run: |
          nox --list --json -s cell > cells.json
          python -c 'import json; print("cells=" + json.dumps(
              [each["call_spec"]["name"] for each in json.load(open("cells.json"))]))' >> "$GITHUB_OUTPUT"

  cell:
    needs: list
    # On runners with a GPU, add --device gpu below.
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        cell: ${{ fromJSON(needs.list.outputs.cells) }}
    env:
      CELL: ${{ matrix.cell }}
      NUMBER: ${{ strategy.job-index }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: pip install "$TORCHMATRIX"
      # A red cell is published too. A job with nothing to export fails, and stops the publishing.
      - id: cell
        run: |
          torchmatrix run --cell "$CELL" || true
          torchmatrix export -o "exports/$NUMBER.json"
      - uses: actions/upload-artifact@v4
        with: { name: "cell-${{ strategy.job-index }}", path: exports }

  publish:
    needs: cell
    runs-on: ubuntu-latest
    permissions: { contents: read, pages: write, id-token: write }
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: pip install "$TORCHMATRIX"
      - uses: actions/download-artifact@v4
        with: { pattern: cell-*, path: exports, merge-multiple: true }
      - id: publish
        run: |
          torchmatrix import exports/*.json
          torchmatrix report all -o site/index.html --step-summary
          torchmatrix report all -o site/badge.svg
          torchmatrix report all -o site/results.csv
      - uses: actions/upload-pages-artifact@v3
        with: { path: site }
      - id: deploy
        uses: actions/deploy-pages@v4
      - id: check
        run: torchmatrix report all --check
