description: The VLC media player, with no privacy question and no need of a sound card
steps:
  - name: Install VLC
    packages: [vlc]
  - name: Configure VLC
    run: |
      # VLC reads no system-wide settings, so flags stand in for them. The icon would change at Christmas, ALSA would
      # report the missing sound card in a dialog, and OpenGL video stays black in a container.
      cat >/usr/local/bin/vlc <<'END'
      #!/bin/sh
      exec /usr/bin/vlc --no-qt-privacy-ask --no-qt-icon-change --alsa-audio-device=null --vout=xcb_x11 "$@"
      END
      chmod 755 /usr/local/bin/vlc
      sed -i 's|^Exec=/usr/bin/vlc|Exec=vlc|' /usr/share/applications/vlc*.desktop
      # This cache holds file times, which gilt clamps. VLC would log an error for each plug-in.
      rm -f /usr/lib/*/vlc/plugins/plugins.dat
# As root, VLC prints a refusal instead of its version.
test: vlc --version 2>&1 | grep -q ^VLC
