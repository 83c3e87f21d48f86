description: What OSWorld's tasks and harness assume of a desktop, beside its apps
include: [chromium, vlc, accessibility]
ports: [9222, 8080]
steps:
  - name: Install Python, pyautogui, socat and a PDF viewer
    packages: >
      python-is-python3 python3-pyautogui python3-pyperclip python3-pip python3-tk python3-pil socat curl wget zip unzip
      jq sqlite3 git file evince
  - name: Add google-chrome
    write:
      path: /usr/local/bin/google-chrome
      mode: 0755
      content: |
        #!/bin/sh
        # OSWorld's evaluators read Chrome's profile here.
        exec chromium --user-data-dir="$HOME/.config/google-chrome" --force-renderer-accessibility "$@"
  # Evaluators end it with `pkill chrome`, so that it writes its profile. It names itself after its real file.
  - name: Give its process Chrome's name
    run: |
      cd /usr/lib/chromium
      dpkg-divert --local --rename --divert $PWD/chrome $PWD/chromium
      ln -s chrome chromium
  - name: Open PDFs in the viewer
    write:
      path: /etc/xdg/mimeapps.list
      content: |
        [Default Applications]
        application/pdf=org.gnome.Evince.desktop
  # Evaluators read this file, and ask the web interface what is playing.
  - name: Write VLC's settings, with its web interface on
    user: user
    run: |
      vlc --intf dummy --reset-config vlc://quit 2>/dev/null
      sed -i 's/^#extraintf=$/extraintf=http/; s/^#http-password=$/http-password=password/' .config/vlc/vlcrc
      grep -q ^extraintf=http .config/vlc/vlcrc
  # Some tasks name this address.
  - env:
      DBUS_SESSION_BUS_ADDRESS: unix:path=/run/user/1000/bus
  - name: Start Chromium from the menu with that profile too
    run: sed -i 's|^Exec=/usr/bin/chromium|Exec=google-chrome|' /usr/share/applications/chromium.desktop
  # pyautogui does not load without this file. If it has no entry, a warning spoils the output that evaluators read.
  - { name: Add a blank X authority entry, run: head -c 10 /dev/zero >.Xauthority, user: user }
test: python -c 'import pyautogui; pyautogui.size()'
