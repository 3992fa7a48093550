# After a merge, finds the contributions that are now redundant. The bot removes them.
name: Prune

on:
  push:
  workflow_dispatch:

permissions: {}

concurrency:
  group: prune-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Runs the accepted contributions, which remain untrusted.
  survey:
    if: github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest # Reads the data.
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      digest: ${{ steps.extract.outputs.digest }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
        with: { activate-environment: true, enable-cache: false }
      - run: uv pip install --constraint constraints.txt --torch-backend cpu --editable .
      - run: ballet actions download # The token is in this step's environment only.
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - id: extract
        run: ballet actions extract survey
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: survey
          path: ${{ runner.temp }}/parcels/survey.sealed
          retention-days: 1
          overwrite: true

  # Runs no contributed code. The bot reads this job's log and no other, so keep its name.
  judge:
    needs: survey
    runs-on: ubuntu-latest # Reads the data.
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
        with: { activate-environment: true, enable-cache: false }
      - run: uv pip install --constraint constraints.txt --torch-backend cpu --editable .
      - run: ballet actions download # The token is in this step's environment only.
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: survey
          path: ${{ runner.temp }}/parcels
      - run: ballet actions prune
        env:
          SURVEY_DIGEST: ${{ needs.survey.outputs.digest }}

  # A run dispatched with GITHUB_TOKEN triggers no workflow_run event, so this job dispatches Settle.
  hand-over:
    needs: judge
    if: always() && github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: write # To dispatch Settle.
    steps:
      - run: >-
          curl --fail --silent --show-error --retry 5
          --oauth2-bearer "$TOKEN" --json "{\"ref\": $REF}"
          "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/workflows/settle.yml/dispatches"
        env:
          TOKEN: ${{ github.token }}
          REF: ${{ toJSON(github.ref_name) }}
