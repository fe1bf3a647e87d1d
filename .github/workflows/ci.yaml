name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade scenarios build the last release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          check-latest: true
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
      - name: Keep the lab's programs between runs
        uses: actions/cache@v4
        with:
          path: ~/.cache/holdfast
          key: lab-${{ hashFiles('e2e/tools/*/go.mod', 'e2e/toolchain/*.go', 'release/tool') }}
          restore-keys: lab-
      - name: Lint and test, as root for the node
        run: |
          # Docker's containerd conflicts with the package that .ci/run installs.
          sudo apt-get remove --yes containerd.io || true
          trap 'sudo chown -R "$USER" ~/.cache ~/go' EXIT
          sudo env "PATH=$RUNNER_TEMP/micromamba:$PATH" "HOME=$HOME" .ci/run
