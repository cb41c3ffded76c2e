#!/usr/bin/env bash
# Records which code is hot under typical calls, and prints the path of that profile for binary.sh.
# Needs the llvm-profdata of rustc's own LLVM: `rustup component add llvm-tools`, or one on the PATH.
set -euo pipefail
cd "$(dirname "$0")/../.."

PATH=$(rustc --print target-libdir)/../bin:$PATH
command -v llvm-profdata >/dev/null || { echo "no llvm-profdata; run: rustup component add llvm-tools" >&2; exit 1; }

counts=$PWD/dist/counts
rm -rf "$counts"
BUILD_PROFILE='' RUSTFLAGS="-C profile-generate=$counts" deploy/release/binary.sh >/dev/null
mv dist/csi-lens "$counts/csi-lens"
MEASURED_BINARY=$counts/csi-lens cargo bench --locked --profile dev --bench peers -- train >&2
llvm-profdata merge --output dist/csi-lens.profdata "$counts"/*.profraw
rm -r "$counts"
echo "$PWD/dist/csi-lens.profdata"
