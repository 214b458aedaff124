# Pushing a tag such as v0.1.0 publishes the archives, installers, bundle, images and chart in this repository.
# The images and the chart are signed as this workflow, so there is no key to keep.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
env:
  # See docs/start/install.md.
  AWS_LC_SYS_NO_JITTER_ENTROPY: "1"

jobs:
  test:
    uses: ./.github/workflows/test.yml

  archive:
    needs: test
    strategy:
      matrix:
        include:
          # The older Ubuntu, so that the binary runs on older C libraries.
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: macos-latest, target: x86_64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/dist
      - run: |
          dist build --tag "$GITHUB_REF_NAME" --artifacts local --target ${{ matrix.target }} --output-format json >manifest.json
          mv manifest.json target/distrib/${{ matrix.target }}-dist-manifest.json
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.target }}
          path: |
            target/distrib/*.tar.gz*
            target/distrib/*.zip*
            target/distrib/*-dist-manifest.json

  image:
    needs: archive
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
      id-token: write
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - uses: anchore/sbom-action/download-syft@v0
        id: syft
      - env:
          GH_TOKEN: ${{ github.token }}
          SYFT: ${{ steps.syft.outputs.cmd }}
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          docker login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          label=org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          docker build --push --label "$label" -t "$image:$version" .
          docker build --push --label "$label" -t "$image:$version-demo" --target demo .
          yq -i ".image.repository = \"$image\"" helm/snowgate/values.yaml
          helm package helm/snowgate --version "$version" --app-version "$version"
          helm push "snowgate-$version.tgz" "oci://$image/charts" 2>&1 | tee pushed
          cosign sign --yes "$image/charts/snowgate@$(grep -om1 'sha256:[0-9a-f]*' pushed)"

          mkdir sbom
          for tag in "$version" "$version-demo"; do
            digest=$(docker inspect --format '{{index .RepoDigests 0}}' "$image:$tag")
            "$SYFT" scan "registry:$digest" --output "spdx-json=sbom/snowgate-$tag.spdx.json"
            grep -q pkg:cargo/rustls "sbom/snowgate-$tag.spdx.json"
            cosign sign --yes "$digest"
            cosign attest --yes --type spdxjson --predicate "sbom/snowgate-$tag.spdx.json" "$digest"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: archive-sbom
          path: sbom

  publish:
    needs: image
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/dist
      - uses: actions/download-artifact@v5
        with:
          pattern: archive-*
          path: target/distrib
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          dist build --tag "$GITHUB_REF_NAME" --artifacts global
          rm target/distrib/*-dist-manifest.json
          python3 scripts/bundle.py "$GITHUB_REPOSITORY" target/distrib
          gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md target/distrib/*.*
