# A tag such as v0.1.0 publishes the image, the chart and the binaries.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - name: The tag is the version
        run: |
          id=$(cargo pkgid --package windlass)
          test "v${id##*[#@]}" = "$GITHUB_REF_NAME"
      - run: cargo xtask test

  build:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Build and try the image, and take the binary from it
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/windlass:${GITHUB_REF_NAME#v}-$ARCH"
          docker build --provenance=false --tag "$image" .
          docker run --rm --read-only --network none "$image" simulate
          docker push "$image"
          docker cp "$(docker create "$image"):/usr/local/bin/windlass" windlass
          tar czf "windlass-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" windlass LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: windlass-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Publish the image for both architectures, and a chart that names it
        run: |
          registry="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" version="${GITHUB_REF_NAME#v}"
          image="$registry/windlass:$version"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          sed -i "s|^  repository: windlass$|  repository: $registry/windlass|" deploy/helm/windlass/values.yaml
          helm package deploy/helm/windlass --destination dist
          helm push "dist/windlass-$version.tgz" "oci://$registry/charts"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        working-directory: dist
        run: |
          sha256sum windlass-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes windlass-* SHA256SUMS
