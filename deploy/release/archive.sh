#!/usr/bin/env bash
# Builds dist/csi-lens-VERSION-linux-ARCH.tar.gz, and its checksum beside it.
set -euo pipefail
cd "$(dirname "$0")/../.."

version=$(deploy/release/binary.sh)
archive=csi-lens-$version-linux-$(uname -m).tar.gz

cd dist
# No folder inside, so that it unpacks straight onto a PATH. One binary always gives one checksum.
tar --create --owner=0 --group=0 --numeric-owner --mtime=2000-01-01Z csi-lens | gzip -9 --no-name >"$archive"
sha256sum "$archive" >"$archive.sha256"
echo "dist/$archive"
