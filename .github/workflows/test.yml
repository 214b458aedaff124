name: Test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --workspace --locked

  checks:
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-bookworm
      # buildah mounts file systems.
      options: --privileged
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: |
          git config --global safe.directory "$PWD"
          rustup component add clippy rustfmt
          apt-get update && apt-get install -y python3-venv
      - run: bash .ci/run
