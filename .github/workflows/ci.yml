# Runs .ci/run once for each make target in .ci/targets. Add or remove targets there.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  targets:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      list: ${{ steps.read.outputs.list }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: read
        run: echo "list=$(jq --raw-input --null-input --compact-output '[inputs]' .ci/targets)" >>"$GITHUB_OUTPUT"

  make:
    name: make ${{ matrix.target }}
    needs: targets
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.targets.outputs.list) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      # The Makefile installs Redis, Java, Chromium and the rest from Debian's packages.
      image: golang:1.26-bookworm
      # The command's tests leave orphans, which need a first process that reaps them.
      # Chromium needs more shared memory than a container has by default.
      options: --init --shm-size 1g
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # apidiff and chaos build earlier releases
          persist-credentials: false
      - name: Let root use a checkout that the runner's user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - if: contains(fromJSON('["test-compatible", "test-servers"]'), matrix.target)
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run "$TARGET"
        env:
          TARGET: ${{ matrix.target }}
