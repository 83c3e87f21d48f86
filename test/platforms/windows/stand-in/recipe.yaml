# Makes the files of an installer CD that acts like Windows' own, in /cd. What it installs is Linux with PowerShell.
name: windows-stand-in
platform: linux-docker
from:
  debian: trixie
vars:
  powershell: .
steps:
  - env: { INITRD: "No" }
  - packages: >-
      linux-image-amd64 qemu-guest-agent busybox-static grub-efi-amd64-bin efibootmgr libxml2-utils fdisk dosfstools
      mtools e2fsprogs cpio procps libssl3t64 libstdc++6
  - copy:
      from: ${{ vars.powershell }}
      to: /opt/powershell
  - copy: { from: system, to: /stand-in }
  - run: sh /stand-in/make-cd.sh
