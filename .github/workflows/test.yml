name: Test

on:
  push:
    branches: [main]
  pull_request:
  # Weekly, with no pins: finds a library release that breaks Ballet.
  schedule:
    - cron: 23 5 * * 1

permissions: {}

concurrency:
  group: test-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ github.event_name == 'schedule' && 'latest libraries' || 'pinned libraries' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version-file: .python-version
      # .ci/tools takes GitHub's OpenAPI description from npm, and act and actionlint from conda-forge.
      - uses: actions/setup-node@949feb2413d6458794dcd2491c4babbbce0c15c1 # v7.1.0
        with:
          node-version: 26
          package-manager-cache: false
      - uses: mamba-org/setup-micromamba@f457c30a868e4760d3a6fcea5f25dc655b8edf39 # v3
        with:
          init-shell: none
      - run: bash .ci/run
        env:
          PINS: ${{ github.event_name == 'schedule' && '/dev/null' || 'template/constraints.txt' }}
