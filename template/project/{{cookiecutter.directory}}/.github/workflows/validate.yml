# Validates a pull request that proposes a contribution. Every job runs the default branch's
# code; only `candidate` fetches the proposed file.
# No job in these workflows restores a cache: contributed code can write to it.
name: Validate
run-name: ${{ inputs.pull && format('Revalidate {0} at {1}', inputs.pull, inputs.head) || github.event.pull_request.title }}

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
  merge_group:
  workflow_dispatch:
    inputs:
      pull:
        description: The pull request's number
        required: true
      head:
        description: The full id of its head commit
        required: true

permissions: {}

concurrency:
  group: validate-${{ github.event_name }}-${{ inputs.pull || github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

jobs:
  # Runs no contributed code, and pins the commits for the other jobs.
  structure:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: read
      actions: read # To compare a removal with the result of its pruning run.
    outputs:
      kind: ${{ steps.plan.outputs.kind }}
      base: ${{ steps.plan.outputs.base }}
      plan: ${{ steps.plan.outputs.plan }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ inputs.pull && github.sha || github.event.merge_group.base_sha || github.event.repository.default_branch }}
          persist-credentials: false
      - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
        with: { activate-environment: true, enable-cache: false }
      - run: uv pip install --constraint constraints.txt --requirement requirements.txt
      - id: plan
        run: ballet actions structure
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PULL: ${{ inputs.pull || github.event.pull_request.number || github.event.merge_group.head_ref }}
          HEAD_SHA: ${{ inputs.head || github.event.pull_request.head.sha || github.event.merge_group.head_sha }}

  # Runs the accepted contributions.
  accepted:
    needs: structure
    if: needs.structure.outputs.kind == 'contribution'
    runs-on: ubuntu-latest # Reads the data.
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      digest: ${{ steps.extract.outputs.digest }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.structure.outputs.base }}
          persist-credentials: false
      - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
        with: { activate-environment: true, enable-cache: false }
      - run: uv pip install --constraint constraints.txt --torch-backend cpu --editable .
      - run: ballet actions download # The token is in this step's environment only.
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - id: extract
        run: ballet actions extract accepted
        env:
          PLAN: ${{ needs.structure.outputs.plan }}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: accepted
          path: ${{ runner.temp }}/parcels/accepted.sealed
          retention-days: 1
          overwrite: true

  # Runs the proposed file. Only its arrays and its own check failures are used; its other output is untrusted.
  candidate:
    needs: structure
    if: needs.structure.outputs.kind == 'contribution'
    runs-on: ubuntu-latest # Reads the data.
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      digest: ${{ steps.extract.outputs.digest }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.structure.outputs.base }}
          persist-credentials: false
      - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
        with: { activate-environment: true, enable-cache: false }
      - run: uv pip install --constraint constraints.txt --requirement requirements.txt
      - run: ballet actions fetch
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PLAN: ${{ needs.structure.outputs.plan }}
      - run: uv pip install --constraint constraints.txt --torch-backend cpu --editable .
      - run: ballet actions download # The token is in this step's environment only.
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - id: extract
        run: ballet actions extract candidate
        env:
          PLAN: ${{ needs.structure.outputs.plan }}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: candidate
          path: ${{ runner.temp }}/parcels/candidate.sealed
          retention-days: 1
          overwrite: true

  # Runs no contributed code. The bot reads this job's log and no other, so keep its name.
  judge:
    needs: [structure, accepted, candidate]
    runs-on: ubuntu-latest # Reads the data.
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      verdict: ${{ steps.judge.outputs.verdict }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.structure.outputs.base }}
          persist-credentials: false
      - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
        with: { activate-environment: true, enable-cache: false }
      - run: uv pip install --constraint constraints.txt --torch-backend cpu --editable .
      - run: ballet actions download # The token is in this step's environment only.
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: accepted
          path: ${{ runner.temp }}/parcels
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: candidate
          path: ${{ runner.temp }}/parcels
      - id: judge
        run: ballet actions judge
        env:
          PLAN: ${{ needs.structure.outputs.plan }}
          ACCEPTED_DIGEST: ${{ needs.accepted.outputs.digest }}
          CANDIDATE_DIGEST: ${{ needs.candidate.outputs.digest }}

  # The required status check: fails unless the contribution is accepted, or the pull request contains none.
  # A dispatched run skips it, because its checks belong to the default branch's commit.
  verdict:
    needs: [structure, judge]
    if: always() && github.event_name != 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - run: test "$KIND" = ordinary || test "$KIND" = removal || test "$VERDICT" = accepted
        env:
          KIND: ${{ needs.structure.outputs.kind }}
          VERDICT: ${{ needs.judge.outputs.verdict }}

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
