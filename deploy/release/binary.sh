#!/usr/bin/env bash
# Builds the static binary for this machine's architecture, as dist/csi-lens, and prints its version.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Naming the target keeps the flag from build scripts and proc macros, which cannot be static.
target=$(rustc --print host-tuple)
RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --target "$target"
install -D "${CARGO_TARGET_DIR:-target}/$target/release/csi-lens" dist/csi-lens

dist/csi-lens --version | cut -d ' ' -f 2
