description: The account "user" with sudo, fonts, a UTF-8 locale and X11 tools, which the desktops share
user: user
display:
  size: 1024x768
steps:
  - name: Install fonts and desktop tools
    packages:
      apt: >
        dbus-daemon dbus-x11 fonts-dejavu-core fonts-liberation xdotool xdg-utils xdg-user-dirs sudo locales procps
        less ca-certificates fonts-wqy-microhei wmctrl xclip libglib2.0-bin
      dnf: >
        dbus-daemon dbus-x11 dejavu-sans-fonts dejavu-sans-mono-fonts liberation-fonts-all xdotool xdg-utils
        xdg-user-dirs sudo glibc-langpack-en procps-ng less ca-certificates wqy-microhei-fonts wmctrl xclip
  - name: Add the user and the locale
    run: |
      if [ -e /etc/locale.gen ]; then
        echo 'en_US.UTF-8 UTF-8' >/etc/locale.gen
        locale-gen
      fi
      # A disk from elsewhere may have the account already.
      getent passwd user >/dev/null || useradd --create-home --shell /bin/bash user
      # The password is "password". A fixed salt keeps the layer the same in every build.
      usermod --append --groups "$(getent group sudo wheel audio video | cut -d: -f1 | paste -sd,)" \
        --password "$(perl -e 'print crypt("password", q($6$giltgilt$))')" user
      echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
      chmod 440 /etc/sudoers.d/user
      runuser -u user -- touch /home/user/.sudo_as_admin_successful
      runuser -u user -- xdg-user-dirs-update
  - env:
      LANG: en_US.UTF-8
      # A fixed address lets commands join the desktop's session.
      DBUS_SESSION_BUS_ADDRESS: unix:abstract=gilt-session
      NO_AT_BRIDGE: 1
test:
  - sudo -n true
  - xdotool getdisplaygeometry
