name: android-qemu
description: Android with Google's APIs, in Google's emulator
platform: android-qemu
from:
  android: "14"
resources:
  memory: 4G
  cpus: 2
  disk: 8G
display:
  size: 1080x2400
