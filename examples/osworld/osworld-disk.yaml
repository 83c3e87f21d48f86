# OSWorld's own Ubuntu disk, as it is. The lock records its hash at the first download.
name: osworld-disk
from:
  disk: https://huggingface.co/datasets/xlangai/ubuntu_osworld/resolve/main/Ubuntu.qcow2.zip
control: osworld
# As OSWorld's Docker provider runs it.
hardware: { firmware: uefi, disk_bus: scsi }
resources: { memory: 4G, cpus: 4 }
display: { size: 1920x1080 }
ports: [5000, 9222, 8080]
ready: 5000/screenshot
