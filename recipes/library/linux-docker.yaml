name: linux-docker
description: Debian 13 with the XFCE desktop, in a container
platform: linux-docker
from:
  debian: trixie
vars:
  standalone: false
include:
  - xfce
  - fragment: standalone
    if: ${{ vars.standalone }}
resources:
  memory: 4G
  cpus: 2
