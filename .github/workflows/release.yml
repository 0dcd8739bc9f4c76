# Builds every package for a version tag, and attaches them to a draft release. It publishes to no registry.
# The packing itself is in packaging/, which `make test` runs too.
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
  binaries:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-26, macos-26-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: rustup update stable
      - run: pip install --constraint requirements-dev.txt maturin
      - run: packaging/binaries
      - name: Run a steered prompt
        run: |
          pip install dist/*.whl
          python examples/python/steer.py
          npm ci --ignore-scripts
          npm run bundle
          cp dist/*.node bindings-node
          node examples/node/steer.mjs
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.os }}
          path: dist

  release:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - run: rustup update stable
      - run: pip install --constraint requirements-dev.txt maturin
      - run: npm ci --ignore-scripts && npm run bundle
      - run: packaging/sources
      - run: packaging/npm
      - name: Draft the release
        if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md dist/*
        env:
          GH_TOKEN: ${{ github.token }}
