# A tag makes a draft release, for a maintainer to read and publish.
# The image is pushed only if the repository has the variable IMAGE_REPOSITORY, and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
    env:
      VERSION: ${{ github.ref_name }}
      IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          check-latest: true
          # A release is built from source alone.
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
      - name: Build the programs, their SBOMs, the chart, the krew manifest and the checksums
        run: |
          PATH=$RUNNER_TEMP/micromamba:$PATH
          make dist "DOWNLOAD_URL=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$VERSION"
      - name: Log in to the registry
        if: env.IMAGE_REPOSITORY != ''
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: docker login "${IMAGE_REPOSITORY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Build the image, and push it if there is a registry
        shell: bash
        run: |
          make image "IMAGE=${IMAGE_REPOSITORY:+$IMAGE_REPOSITORY:$VERSION}" | tee "$RUNNER_TEMP/image.log"
          cd dist
          sha256sum holdfast-image.tar >>SHA256SUMS
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$VERSION" dist/* --draft --verify-tag --generate-notes --notes "$(sed -n 's/^Pushed /Image - /p' "$RUNNER_TEMP/image.log")"
