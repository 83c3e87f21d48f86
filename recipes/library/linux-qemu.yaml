name: linux-qemu
description: Debian 13 with the XFCE desktop, in a virtual machine
platform: linux-qemu
from:
  debian: trixie
include: [xfce]
resources:
  memory: 2G
  cpus: 2
  disk: 16G
