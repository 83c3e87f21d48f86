# Gives a disk from elsewhere the account $account, and gilt's agent from the tar $files, which is in base64.
# cloud-init, QEMU's agent and gilt's own may each run this.
exec 9>/run/gilt-adopt.lock
flock 9
if ! getent passwd "$account" >/dev/null; then
  useradd --create-home --shell /bin/bash "$account"
  mkdir -p /etc/sudoers.d
  echo "$account ALL=(ALL:ALL) NOPASSWD: ALL" >/etc/sudoers.d/gilt
  chmod 440 /etc/sudoers.d/gilt
fi
# Fedora's cloud image has no Perl.
perl -MFcntl -MPOSIX -MSocket -Mconstant -e 1 2>/dev/null ||
  dnf install --assumeyes --setopt=install_weak_deps=False perl-interpreter perl-Fcntl perl-POSIX perl-Socket perl-constant
echo "$files" | base64 -d | tar -x -C / --touch
systemctl daemon-reload
systemctl start --no-block gilt-agent.service
