#!/usr/bin/env bash
# The binary must compile for aarch64 Linux, macOS and Windows. Nothing is linked or run. The
# standard libraries come from rustup if it has them, and are otherwise built from conda-forge's source.
set -euo pipefail
cd "$(dirname "$0")/../.."

targets=(aarch64-unknown-linux-gnu aarch64-apple-darwin x86_64-pc-windows-msvc)
# No older than our rust-version.
version=1.96.0
cargo=(cargo)
for target in "${targets[@]}"; do
  [[ -d $(rustc --print target-libdir --target "$target") ]] && continue
  tools=${AGENTSAN_TEST_PROGRAMS:-$PWD/target/test-programs}/rust-src-$version
  if [[ ! -e $tools/.installed ]]; then
    micromamba create --quiet --yes --prefix "$tools" --channel conda-forge \
      "rust=$version" "rust-src=$version"
    touch "$tools/.installed"
  fi
  cargo=(env "RUSTC=$tools/bin/rustc" RUSTC_BOOTSTRAP=1 "$tools/bin/cargo" -Zbuild-std)
done

# ring's build script needs each target's C compiler, and a check needs none of its output.
ring=$(cargo metadata --locked --format-version 1 | grep -o '"links":"ring_[^"]*"' | cut -d'"' -f4)
flags=()
for target in "${targets[@]}"; do
  flags+=(--target "$target" --config "target.$target.$ring.rustc-link-lib=[]")
done
# The other build scripts also write Rust, so they run, with tools that make empty files.
stub=$PWD/.ci/empty-output.sh
for target in "${targets[@]}"; do
  export "CC_${target//-/_}=$stub" "CXX_${target//-/_}=$stub" "AR_${target//-/_}=$stub"
done
"${cargo[@]}" check --locked --bin agentsan --target-dir "${CARGO_TARGET_DIR:-target}/cross" "${flags[@]}"
