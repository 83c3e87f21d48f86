name: windows-qemu
description: The 90-day evaluation of Windows 11 Enterprise, in a virtual machine
platform: windows-qemu
from:
  iso: enterprise
resources:
  memory: 8G
  cpus: 4
  disk: 64G
display:
  size: 1280x800
