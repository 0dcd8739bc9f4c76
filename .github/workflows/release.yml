# Builds every package for a version tag, and attaches them to a draft release. It publishes to no registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: rustup update stable

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out wheels --target-dir target-wheel
          manylinux: "2_28"
      - name: Build the addon and the C library
        run: |
          npm ci
          cargo build --release --locked --package midrun-c --package midrun --features midrun/rpc
      - name: Run a steered prompt
        run: |
          pip install wheels/*.whl
          python examples/python/steer.py
          node examples/node/steer.mjs
      - name: Collect
        run: |
          mkdir dist native
          cp wheels/*.whl bindings-node/*.node dist
          cp LICENSE bindings-c/include/midrun.h native
          find target/release -maxdepth 1 -type f \( -name '*midrun_c.*' -o -name 'midrun-rpc*' \) ! -name '*.d' \
            -exec cp {} native \;
          tar -czf "dist/midrun-native-$RUNNER_OS-$RUNNER_ARCH.tar.gz" -C native .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist

  release:
    needs: native
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: rustup update stable
      - name: Pack the sources, and the addons of all platforms
        run: |
          pipx run maturin sdist --out dist
          cargo package --locked --package midrun
          cp target/package/midrun-*.crate dist
          mv dist/*.node bindings-node
          npm ci --ignore-scripts && npm run bundle
          npm pkg delete scripts.prepare
          npm pack --pack-destination dist
      - name: Draft the release
        if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md dist/*
        env:
          GH_TOKEN: ${{ github.token }}
