#!/usr/bin/env bash
# Builds the container image, as csi-lens:VERSION unless it is given a name.
# Usage: image.sh [NAME [BINARY]]    BINARY is a static build to pack, in place of a new one.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

name=${1:-}
binary=${2:-}
if [ -z "$binary" ]; then
  version=$("$root/deploy/release/binary.sh")
  name=${name:-csi-lens:$version}
  binary=$root/dist/csi-lens
fi

context=$(mktemp -d)
trap 'rm -r "$context"' EXIT
install "$binary" "$context/csi-lens"
cp "$root/deploy/image/Dockerfile" "$context"
docker build --tag "${name:?give the image a name}" "$context"
