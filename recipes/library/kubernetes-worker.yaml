name: kubernetes-worker
description: The pod image that runs a VM golden on Kubernetes, with gilt and QEMU
platform: linux-docker
from:
  debian: trixie
steps:
  - name: Install QEMU and Node
    packages: qemu-system-x86 qemu-utils ovmf swtpm zstd nodejs ca-certificates tini
  - name: Add gilt
    copy:
      from: ../../dist/pod
      to: /usr/lib/gilt/pod
  # The pod runs this, so an image may change how it is done. QEMU's helpers outlive it, and tini reaps them.
  - write:
      path: /usr/local/bin/gilt-worker
      mode: 0755
      content: |
        #!/bin/sh
        exec tini -- node --max-semi-space-size=2 /usr/lib/gilt/pod/main.js worker
test:
  - qemu-system-x86_64 --version
  - gilt-worker 2>&1 | grep 'A worker needs'
