# The desktop on which steps are measured.
name: bench-steps
from:
  image: linux-docker
include: [chromium, libreoffice]
resources:
  memory: 4G
  cpus: 2
