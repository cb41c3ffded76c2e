# Pushing a tag such as v0.1.0 drafts a release with an archive for each architecture. If the
# repository variable IMAGE_REGISTRY names GitHub's container registry, the image is pushed there.
#
# UNTRIED: this file has been linted but never run, and nothing has been built for arm64.
name: release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component llvm-tools && rustup default 1.95
      - run: cargo test --locked
      - run: |
          profile=$(deploy/release/profile.sh)
          BUILD_PROFILE=$profile deploy/release/archive.sh
      - name: Test the binary that ships
        run: MEASURED_BINARY=$PWD/dist/csi-lens cargo test --locked --test it
      - run: deploy/release/image.sh "csi-lens:${{ matrix.arch }}" dist/csi-lens
      - name: Check that the image runs, and has the tag's version
        run: test "$(docker run --rm "csi-lens:${{ matrix.arch }}" --version)" = "csi-lens ${GITHUB_REF_NAME#v}"
      - run: docker save --output "dist/${{ matrix.arch }}.image" "csi-lens:${{ matrix.arch }}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: |
            dist/*.tar.gz*
            dist/*.image

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Push the image
        env:
          REGISTRY: ${{ vars.IMAGE_REGISTRY }}
        if: vars.IMAGE_REGISTRY != ''
        run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "$arch.image"
            docker tag "csi-lens:$arch" "$image-$arch"
            docker push "$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*.tar.gz*
