# NOT RUN: this workflow has never been started. Of its steps, only Linux's .ci/run has been run, by hand.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - name: Checks and tests
        if: runner.os == 'Linux'
        run: .ci/run
      - name: Checks and tests
        if: runner.os != 'Linux'
        run: python packaging/run.py --test
      - name: Self-test
        if: ${{ !cancelled() }}
        run: python packaging/run.py doctor --self-test
