name: KVM
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: kvm-${{ github.ref }}
  cancel-in-progress: true

jobs:
  kvm:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      # Each has a runner of its own, so that the tests do not disturb the figures.
      matrix:
        include:
          - { name: Tests, command: npm test }
          - { name: Benchmark, command: npm run bench -- vm forks snapshots, result: out/bench.json }
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the programs, and check KVM
        run: sh .github/prepare-runner.sh
      - run: ${{ matrix.command }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && matrix.result }}
        with:
          name: benchmark
          path: ${{ matrix.result }}
          if-no-files-found: error
