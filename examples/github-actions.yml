# Copy to .github/workflows/. It pulls a golden, runs one task in it, and keeps the run's record.
name: Desktop task
on: [push, workflow_dispatch]

permissions:
  contents: read
  packages: read

env:
  # From `gilt image push`. Add @sha256:… to pin it.
  GOLDEN: ghcr.io/team/desktop:1

jobs:
  task:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24

      # gilt is a dependency in your package.json.
      - name: Install gilt
        run: |
          npm ci
          echo "$PWD/node_modules/.bin" >>"$GITHUB_PATH"

      # A container golden needs none of this, since the runner has Docker.
      - name: Install QEMU, and allow KVM
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends qemu-system-x86 qemu-utils passt zstd
          sudo chmod a+rw /dev/kvm

      - name: Log in
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: echo "$TOKEN" | gilt login ghcr.io --username "$GITHUB_ACTOR" --password-stdin

      - name: Pull the golden
        id: pull
        run: gilt image pull "$GOLDEN" --name desktop --warm

      - name: Run the task
        id: task
        run: gilt run desktop --timeout 10m --output /tmp/result.txt -- sh -c 'xdotool getdisplaygeometry >/tmp/result.txt'

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: runs
          path: ~/.local/share/gilt/runs
          include-hidden-files: true
