# Runs the tests on real machines of the systems that .ci/run can only emulate or link for.
name: Systems
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    container: buildpack-deps:bookworm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
      - name: Build for Windows
        run: |
          make test-windows
          build/bin/ingot compile examples/digits.onnx --triple=x86_64-windows --cpu=x86-64-v3 \
            -o build-x86_64-windows/bin/digits.ingot
      - uses: actions/upload-artifact@v4
        with:
          name: windows
          path: build-x86_64-windows/bin

  windows:
    needs: linux
    runs-on: windows-2025
    timeout-minutes: 20
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: windows
          path: bin
      - run: INGOT_TEST_DEVICES=cpu bin/runtime_tests.exe
      - run: bin/classify.exe bin/digits.ingot | grep 'It is a 2'
      - run: bin/ingot.exe run bin/digits.ingot --flagfile=examples/digits.flags

  arm:
    strategy:
      fail-fast: false
      matrix:
        # The first builds with Homebrew, and the second with conda-forge.
        os: [macos-15, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: make demo
      - name: Test the runtime, and random programs
        run: make test-cpu
