description: The GNOME desktop on X11 with a terminal, a file manager and an editor, logged in as "user"
include: desktop-user
steps:
  - name: Install GNOME
    packages:
      - gnome-shell
      - gnome-session-bin
      - gnome-settings-daemon
      - gnome-terminal
      - nautilus
      - gnome-text-editor
      - fonts-cantarell
      - librsvg2-common
      - libgl1-mesa-dri
      - libglib2.0-bin
  - name: Configure GNOME
    copy:
      from: gnome/.
      to: /
  - name: Apply GNOME's settings
    run: |
      glib-compile-schemas /usr/share/glib-2.0/schemas
      cd /etc/xdg/autostart
      sed 's/AutoRestart=false/AutoRestart=true/' /usr/share/applications/org.gnome.Shell.desktop >org.gnome.Shell.desktop
      # These blank the screen, index files, warn about disk space or look after hardware that is not there.
      rm -f localsearch-3.desktop
      for name in Color Datetime Housekeeping Power PrintNotifications Rfkill Sharing Smartcard UsbProtection Wacom Wwan; do
        rm -f org.gnome.SettingsDaemon.$name.desktop
      done
  - env:
      # With OpenGL, GTK 4's windows are slow without a GPU, and invisible in a container.
      GSK_RENDERER: cairo
      XDG_CURRENT_DESKTOP: GNOME
  - service:
      name: desktop
      command: exec desktop-session
    user: user
ready: desktop-ready
test: gnome-shell --version
