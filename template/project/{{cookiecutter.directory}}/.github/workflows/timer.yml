# Runs Settle's job once a day, to recover from a lost event or a rate limit.
# It is a separate file, because GitHub disables an idle public repository's scheduled workflows with all their
# triggers. It repeats the job, because dispatching Settle would be billed as a second job.
name: Timer

on:
  schedule:
    - cron: 17 5 * * *

permissions: {}

jobs:
  settle:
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
