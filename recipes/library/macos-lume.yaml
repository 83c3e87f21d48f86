name: macos-lume
description: macOS 26 Tahoe in a Lume virtual machine, on Apple silicon
platform: macos-lume
from:
  ipsw: tahoe
resources:
  memory: 8G
  cpus: 4
  disk: 64G
