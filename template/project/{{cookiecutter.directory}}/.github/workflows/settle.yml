# The bot without a server: comments on, merges and closes pull requests, and removes redundant
# contributions, as configured in ballet.yml.
# It has a write token, so it installs only the framework and runs no project code.
# With `github.bot: app` it only disables timer.yml.
name: Settle

# An event only triggers a reconciliation: its payload is not used, and no fork's code is checked out.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [Validate, Prune]
    types: [completed]
  workflow_dispatch:

permissions: {}

jobs:
  settle:
    if: github.event.workflow_run.conclusion != 'skipped'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # Runs are serialized. Canceling a queued run is safe, because each run reconciles the entire repository.
    concurrency: settle
    permissions:
      actions: write # To dispatch revalidation, pruning and the site.
      contents: write # To merge, and to commit removals.
      issues: write # To link to a removal, where Actions may not open pull requests.
      pull-requests: write # To comment, close, and propose removals.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          sparse-checkout: vendor
          persist-credentials: false
      - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
        with: { activate-environment: true, enable-cache: false }
      - run: uv pip install --constraint constraints.txt --requirement requirements.txt
      - run: ballet actions settle
        env:
          GITHUB_TOKEN: ${{ github.token }}
