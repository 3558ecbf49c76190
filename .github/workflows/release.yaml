# A tag vX.Y.Z publishes binaries, the image and the chart under the repository that runs this workflow, and signs them
# with this workflow's identity. docs/contributing/releasing.md shows how to verify them.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

# Naming the shell turns on pipefail.
defaults:
  run:
    shell: bash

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
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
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
          - {arch: amd64, runner: "${{ vars.LINUX_RUNNER || 'ubuntu-24.04' }}"}
          - {arch: arm64, runner: "${{ vars.LINUX_ARM_RUNNER || 'ubuntu-24.04-arm' }}"}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
      ARCHIVE: pvc-tagger-${{ needs.names.outputs.version }}-linux-${{ matrix.arch }}.tar.gz
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: docker/setup-buildx-action@4d04d5d9486b7bd6fa91e7baf45bbb4f8b9deedd # v4.0.0
      - uses: docker/login-action@4907a6ddec9925e35a0a9e82d7399ccc52663121 # v4.1.0
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: docker/build-push-action@bcafcacb16a39f128d818304e6c9c0c18556b85f # v7.1.0
        with:
          context: .
          push: true
          provenance: mode=max
          sbom: true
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
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: file-linux-${{ matrix.arch }}
          path: ${{ env.ARCHIVE }}

  macos:
    needs: [ci, names]
    # The standard runner's 7 GB cannot compile the AWS SDK.
    runs-on: ${{ vars.MACOS_RUNNER || 'macos-15-xlarge' }}
    timeout-minutes: 120
    env:
      ARCHIVE: pvc-tagger-${{ needs.names.outputs.version }}-darwin-arm64.tar.gz
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --release --locked --package pvc-tagger --bin pvc-tagger
          tar -czf "$ARCHIVE" LICENSE -C target/release pvc-tagger
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: file-darwin-arm64
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [names, linux]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      artifact-metadata: write
      attestations: write
      contents: read
      id-token: write
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      CHART: ${{ needs.names.outputs.image }}/charts/pvc-tagger
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: sigstore/cosign-installer@cad07c2e89fa2edd6e2d7bab4c1aa38e53f76003 # v4.1.1
      - id: syft
        uses: anchore/sbom-action/download-syft@e22c389904149dbc22b58101806040fa8d37a610 # v0.24.0
      - uses: docker/login-action@4907a6ddec9925e35a0a9e82d7399ccc52663121 # v4.1.0
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: image
        name: Join the images
        run: |
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
          digest=$(docker buildx imagetools inspect "$IMAGE:$VERSION" --format '{{json .Manifest}}' | jq --exit-status --raw-output .digest)
          echo "digest=$digest" >> "$GITHUB_OUTPUT"
      - name: Point the chart and the plain manifests at that image
        run: |
          mkdir dist
          sed --in-place -e "s|localhost/pvc-tagger|$IMAGE|" -e '/No image is published/d' helm/values.yaml helm/README.md
          helm package helm --version "$VERSION" --app-version "$VERSION" --destination dist
          sed --in-place "s|newName: .*|newName: $IMAGE|" manifests/kustomization.yaml
          kubectl kustomize manifests > dist/install.yaml
      - id: chart
        name: Push the chart
        run: |
          helm push "dist/pvc-tagger-$VERSION.tgz" "oci://$IMAGE/charts" 2>&1 | tee push.log
          digest=$(grep --only-matching --max-count=1 'sha256:[0-9a-f]\{64\}' push.log)
          echo "digest=$digest" >> "$GITHUB_OUTPUT"
      # The image's own SBOM has the base's packages. It cannot see the crates inside the binary.
      - name: List the crates
        run: '"$SYFT" scan file:Cargo.lock --source-name pvc-tagger --source-version "$VERSION" --output spdx-json=dist/crates.spdx.json'
        env:
          SYFT: ${{ steps.syft.outputs.cmd }}
      - name: Sign the image and the chart
        run: |
          cosign sign --yes --recursive "$IMAGE@$IMAGE_DIGEST"
          cosign attest --yes --type spdxjson --predicate dist/crates.spdx.json "$IMAGE@$IMAGE_DIGEST"
          cosign sign --yes "$CHART@$CHART_DIGEST"
        env:
          IMAGE_DIGEST: ${{ steps.image.outputs.digest }}
          CHART_DIGEST: ${{ steps.chart.outputs.digest }}
      - uses: actions/attest-build-provenance@a2bbfa25375fe432b6a289bc6b6cd05ecd0c4c32 # v4.1.0
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - uses: actions/attest-build-provenance@a2bbfa25375fe432b6a289bc6b6cd05ecd0c4c32 # v4.1.0
        with:
          subject-name: ${{ env.CHART }}
          subject-digest: ${{ steps.chart.outputs.digest }}
          push-to-registry: true
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: file-cluster
          path: dist

  # Goes ahead without the macOS binary if that failed. Running the failed job again adds it.
  release:
    needs: [names, publish, macos]
    if: ${{ !cancelled() && needs.publish.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      attestations: write
      contents: write
      id-token: write
    env:
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: sigstore/cosign-installer@cad07c2e89fa2edd6e2d7bab4c1aa38e53f76003 # v4.1.1
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: file-*
          path: dist
          merge-multiple: true
      - name: Write the krew manifest
        run: scripts/krew-manifest "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$VERSION" dist > dist/pvc-tagger.yaml
      - uses: actions/attest-build-provenance@a2bbfa25375fe432b6a289bc6b6cd05ecd0c4c32 # v4.1.0
        with:
          subject-path: dist/*
      - name: Sign the checksums
        working-directory: dist
        run: |
          files=(*)
          sha256sum "${files[@]}" > SHA256SUMS
          cosign sign-blob --yes --bundle SHA256SUMS.sigstore.json SHA256SUMS
      - name: Create the release
        run: |
          options=(--verify-tag --generate-notes)
          [[ $VERSION != *-* ]] || options+=(--prerelease)
          if gh release view "$GITHUB_REF_NAME" > /dev/null 2>&1; then
            gh release upload --clobber "$GITHUB_REF_NAME" dist/*
          else
            gh release create "$GITHUB_REF_NAME" "${options[@]}" dist/*
          fi
        env:
          GH_TOKEN: ${{ github.token }}
