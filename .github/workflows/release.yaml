# A tag vX.Y.Z publishes binaries, the image and the chart under the repository that runs this workflow.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  names:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: names
        name: Check the tag against the crate's version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep --fixed-strings --line-regexp "version = \"$version\"" Cargo.toml
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"

  linux:
    needs: [ci, names]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
      ARCHIVE: pvc-tagger-${{ needs.names.outputs.version }}-linux-${{ matrix.arch }}.tar.gz
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          push: true
          tags: ${{ env.IMAGE }}
          build-args: |
            VERSION=${{ needs.names.outputs.version }}
            REVISION=${{ github.sha }}
            SOURCE=${{ github.server_url }}/${{ github.repository }}
          cache-from: type=gha,scope=${{ matrix.arch }}
      - name: Take the binary from the image
        run: |
          docker cp "$(docker create "$IMAGE"):/k8s-pvc-tagger" pvc-tagger
          ./pvc-tagger --version
          tar -czf "$ARCHIVE" pvc-tagger LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: binary-linux-${{ matrix.arch }}
          path: ${{ env.ARCHIVE }}

  macos:
    needs: [ci, names]
    runs-on: macos-15
    timeout-minutes: 120
    env:
      ARCHIVE: pvc-tagger-${{ needs.names.outputs.version }}-darwin-arm64.tar.gz
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --release --locked --package pvc-tagger --bin pvc-tagger
          tar -czf "$ARCHIVE" LICENSE -C target/release pvc-tagger
      - uses: actions/upload-artifact@v4
        with:
          name: binary-darwin-arm64
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [names, linux, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          path: dist
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the images
        run: docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Push the chart, pointing at that image
        run: |
          sed --in-place -e "s|localhost/pvc-tagger|$IMAGE|" -e '/No image is published/d' helm/values.yaml helm/README.md
          helm package helm --version "$VERSION" --app-version "$VERSION" --destination dist
          helm push "dist/pvc-tagger-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Create the release
        run: |
          (cd dist && sha256sum ./*gz > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
