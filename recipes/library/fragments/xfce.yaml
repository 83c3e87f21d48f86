description: The XFCE desktop with a terminal, a file manager and an editor, logged in as "user"
user: user
display:
  size: 1024x768
steps:
  - name: Install XFCE
    packages:
      - xfce4-session
      - xfwm4
      - xfce4-panel
      - xfdesktop4
      - xfce4-settings
      - xfce4-terminal
      - thunar
      - mousepad
      - dbus-daemon
      - dbus-x11
      - adwaita-icon-theme
      - tango-icon-theme
      - librsvg2-common
      - fonts-dejavu-core
      - fonts-liberation
      - xdotool
      - xdg-utils
      - xdg-user-dirs
      - sudo
      - locales
      - procps
      - less
      - ca-certificates
  - name: Configure XFCE
    copy:
      from: xfce/.
      to: /
  - name: Add the user and the locale
    run: |
      echo 'en_US.UTF-8 UTF-8' >/etc/locale.gen
      locale-gen
      # The password is "password". A fixed salt keeps the layer the same in every build.
      useradd --create-home --shell /bin/bash --uid 1000 --groups sudo,audio,video \
        --password "$(perl -e 'print crypt("password", q($6$giltgilt$))')" user
      echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
      chmod 440 /etc/sudoers.d/user
      touch /home/user/.sudo_as_admin_successful
      chown user: /home/user/.sudo_as_admin_successful
      runuser -u user -- xdg-user-dirs-update
  - env:
      LANG: en_US.UTF-8
      # A fixed address lets commands join the desktop's session.
      DBUS_SESSION_BUS_ADDRESS: unix:abstract=gilt-session
      NO_AT_BRIDGE: 1
  - service:
      name: desktop
      command: exec desktop-session
    user: user
ready: desktop-ready
test:
  - sudo -n true
  - xdotool getdisplaygeometry
