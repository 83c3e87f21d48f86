# Lets this account use sudo with no password, so that a command's input stays its own. Its input is the password.
sudo -n -k true 2>/dev/null || sudo -S -p '' /bin/sh -ec '
  mkdir -p /etc/sudoers.d
  umask 337
  echo "$1 ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/gilt' sh "$USER"
sudo -n -k true
