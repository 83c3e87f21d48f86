description: The XFCE desktop with a terminal, a file manager and an editor, logged in as "user"
include: desktop-user
steps:
  - name: Install XFCE
    packages:
      apt: >
        xfce4-session xfwm4 xfce4-panel xfdesktop4 xfce4-settings xfce4-terminal thunar mousepad adwaita-icon-theme
        tango-icon-theme librsvg2-common
      dnf: >
        xfce4-session xfwm4 xfce4-panel xfdesktop xfce4-settings xfce4-terminal Thunar mousepad adwaita-icon-theme
  - name: Configure XFCE
    copy:
      from: xfce/.
      to: /
  - name: Add what desktop-ready reads the screen with
    copy:
      from: ../../../guest/commands/x11-connection.pl
      to: /usr/lib/gilt/x11-connection.pl
  # xdg-open goes by this, and knows no file's type without it.
  - env:
      XDG_CURRENT_DESKTOP: XFCE
  - service:
      name: desktop
      command: exec desktop-session
    user: user
ready: desktop-ready
