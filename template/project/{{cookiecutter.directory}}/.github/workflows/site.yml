# After a merge, scores the features, adds the score to the history, and publishes the site.
# For private data or a private repository, nothing is published unless ballet.yml sets `data.publish: true`.
name: Site

on:
  push:
  workflow_dispatch:

permissions: {}

concurrency: site-${{ github.ref }}

jobs:
  # Runs the accepted contributions, which remain untrusted.
  build:
    if: github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest # Reads the data.
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      recorded: ${{ steps.site.outputs.recorded }}
      published: ${{ steps.site.outputs.published }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
        with: { activate-environment: true, enable-cache: false }
      - run: uv pip install --constraint constraints.txt --torch-backend cpu --editable '.[site]'
      - run: ballet actions download # The token is in this step's environment only.
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - id: site
        run: ballet actions site
        env:
          PRIVATE_REPOSITORY: ${{ github.event.repository.private }}
      - if: steps.site.outputs.recorded == 'true'
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: record
          path: ${{ runner.temp }}/parcels/record.json
          retention-days: 1
          overwrite: true
      - if: steps.site.outputs.published == 'true'
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: ${{ runner.temp }}/site

  # Has a write token, so it installs only the framework, and reads the record as data.
  record:
    needs: build
    if: needs.build.outputs.recorded == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write # To push the metrics history branch.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
        with: { activate-environment: true, enable-cache: false }
      - run: uv pip install --constraint constraints.txt --requirement requirements.txt
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: record
          path: ${{ runner.temp }}/parcels
      - run: ballet actions record
        env:
          GITHUB_TOKEN: ${{ github.token }}

  deploy:
    needs: build
    if: needs.build.outputs.published == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write # To deploy.
      id-token: write # To authenticate the deployment to Pages.
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@368f82528645a54fb793d4d04e342629a3f51346 # v5.0.1
