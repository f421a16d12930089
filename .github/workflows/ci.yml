name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    strategy:
      fail-fast: false
      matrix:
        targets:
          - lint lint-bench
          - demo test test-lock bench-smoke
          - test-abi test-docs
          - test-install
          - test-asan test-valgrind-quick
          - test-tsan
          - test-rxe test-differential
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    # The ABI's baseline, the formatting and the guest's kernel are those of Debian 12.
    container:
      image: rust:1.100-bookworm
      # test-install mounts overlays, and other tests make network namespaces.
      options: --privileged --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - run: make --keep-going ${{ matrix.targets }}
