name: Set up dist
description: Installs dist, and gives the crate this repository's address, for the installers and `snowgate update`.
runs:
  using: composite
  steps:
    - uses: taiki-e/install-action@v2
      with:
        tool: cargo-dist@0.34.0
    - shell: bash
      run: |
        perl -pi -e 's|^\[package\]\s*$|[package]\nrepository = "$ENV{GITHUB_SERVER_URL}/$ENV{GITHUB_REPOSITORY}"\n|' Cargo.toml
