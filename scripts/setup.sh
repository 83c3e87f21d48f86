#!/bin/sh
# Installs what gilt needs and this machine lacks, then builds gilt. With --with-docker, also what its tests need.
# --with-cluster adds Kubernetes to that.
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
case ${1-} in --with-docker | --with-cluster) for_tests=yes ;; *) for_tests= ;; esac

oldest=20.20
node -e "process.exit(Number(process.versions.node.localeCompare('$oldest', 'en', { numeric: true }) < 0))" 2>/dev/null || {
  echo "gilt needs Node $oldest or later, and found $(node --version 2>/dev/null || echo none). Install one, then try again." >&2
  exit 1
}

# A program or a folder, then its package on Debian, Fedora and Arch
wanted='qemu-system-x86_64 qemu-system-x86 qemu-system-x86 qemu-system-x86
qemu-img qemu-utils qemu-img qemu-img
perl perl-base perl-interpreter perl
zstd zstd zstd zstd'
podman='podman podman podman podman
runc runc runc runc
newuidmap uidmap shadow-utils shadow'
# A Docker that answers is enough for gilt, unless it is Podman under that name.
if [ "$for_tests" ] || command -v podman >/dev/null || ! timeout 20 docker version >/dev/null 2>&1; then
  wanted="$wanted
$podman"
fi
if [ "$for_tests" ]; then
  wanted="$wanted
passt passt passt passt
mmdebstrap mmdebstrap mmdebstrap mmdebstrap
slirp4netns slirp4netns slirp4netns slirp4netns
dockerd docker.io moby-engine docker
iptables iptables iptables iptables
ip iproute2 iproute iproute2
xz xz-utils xz xz
zip zip zip zip
pgrep procps procps-ng procps-ng
e2fsck e2fsprogs e2fsprogs e2fsprogs
sfdisk fdisk util-linux util-linux
shellcheck shellcheck ShellCheck shellcheck
docker-registry docker-registry docker-distribution docker-distribution
skopeo skopeo skopeo skopeo
htpasswd apache2-utils httpd-tools apache
openssl openssl openssl openssl
gpg gpg gnupg2 gnupg
gpg-agent gpg-agent gnupg2 gnupg
chromium chromium chromium chromium
python3 python3 python3 python
xorriso xorriso xorriso libisoburn
genisoimage genisoimage genisoimage cdrtools
$(command -v 7z || echo 7zz) 7zip 7zip 7zip
wimlib-imagex wimtools wimlib-utils wimlib
swtpm swtpm swtpm swtpm
ssh openssh-client openssh-clients openssh
sshd openssh-server openssh-server openssh
sudo sudo sudo sudo
zsh zsh zsh zsh
fish fish fish fish
bsdtar libarchive-tools bsdtar libarchive
Xvnc tigervnc-standalone-server tigervnc-server-minimal tigervnc
xev x11-utils xev xorg-xev
xsetroot x11-xserver-utils xsetroot xorg-xsetroot
adb adb android-tools android-tools
containerd containerd containerd containerd
$(ls -d /usr/libexec/cni 2>/dev/null || echo /usr/lib/cni) containernetworking-plugins containernetworking-plugins cni-plugins
/usr/share/OVMF ovmf edk2-ovmf edk2-ovmf"
fi

# Prints column $1 of each program that is not installed.
missing() {
  echo "$wanted" | while read -r line; do
    command -v "${line%% *}" >/dev/null || (cd / && [ -d "${line%% *}" ]) || echo "$line" | cut -d ' ' -f "$1"
  done | xargs
}

ask_for() {
  printf 'gilt needs programs that are not installed. Run this, then try again:\n\n  %s\n\n' "$1" >&2
  exit 1
}

# Prints the packages that make gilt faster, and that apt can install. gilt also works without them.
optional_for_apt() {
  for program in passt mmdebstrap; do
    command -v $program >/dev/null || echo $program
  done | while read -r package; do
    if apt-cache show "$package" >/dev/null 2>&1; then echo "$package"; fi
  done
  # An old keyring lacks the keys of the Debian release that the built-in recipes start from. Ubuntu's stays old.
  case $system in debian\ *) keys=trixie-automatic ;; *) keys=keyring ;; esac
  ls /usr/share/keyrings/debian-archive-$keys.* >/dev/null 2>&1 || echo debian-archive-keyring
}

# Runs a command as root.
elevate() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi >&2
}

# Says that the command $1 will install the packages $2. Fails if there are none, or only optional ones and no sudo.
announce() {
  [ -n "$2" ] || return
  if [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; then
    [ -z "$(missing 1)" ] || ask_for "su -c '$1 $2'"
    return 1
  fi
  echo "Installing system packages$([ "$(id -u)" = 0 ] || echo ' with sudo'): $2" >&2
}

# Runs an install command as root. It may fail if only optional packages are missing.
try_install() {
  elevate "$@" || [ -z "$(missing 1)" ]
}

install_with_apt() {
  announce 'apt-get install --no-install-recommends' "$({ missing 2 && optional_for_apt; } | xargs)" || return 0
  # One broken third-party source must not stop this. If the system's own is the broken one, the install says so.
  elevate apt-get update -qq || true
  # A new system knows its packages only now.
  packages=$({ missing 2 && optional_for_apt; } | xargs)
  try_install env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $packages
  # Debian starts these for the whole network, and Ubuntu listens for SSH through a socket unit. The tests start their own on loopback.
  case $packages in *docker-registry*) disable docker-registry ;; esac
  case $packages in *openssh-server*) disable ssh.socket && disable ssh ;; esac
}

disable() {
  elevate systemctl disable --now "$1" 2>/dev/null || true
}

install_with_dnf() {
  packages=$({ missing 3 && { command -v passt >/dev/null || echo passt; }; } | xargs)
  announce 'dnf install' "$packages" || return 0
  try_install dnf install --quiet --assumeyes $packages
}

if [ "$(uname)" = Darwin ]; then
  command -v qemu-img >/dev/null && command -v docker >/dev/null || ask_for 'brew install qemu && brew install --cask docker'
else
  system=$(. /etc/os-release && echo "$ID ${ID_LIKE-}")
  case $system in
    *debian* | *ubuntu*) install_with_apt ;;
    fedora\ *) install_with_dnf ;;
    *fedora* | *rhel*) [ -z "$(missing 3)" ] || ask_for "sudo dnf install $(missing 3)" ;;
    *arch*) [ -z "$(missing 4)" ] || ask_for "yay -S $(missing 4)" ;;
    *) [ -z "$(missing 1)" ] || ask_for "(your package manager) install $(missing 1)" ;;
  esac
fi

# Debian has no PowerShell.
if [ "$for_tests" ] && ! command -v pwsh >/dev/null && [ ! -x .tools/bin/pwsh ]; then
  command -v micromamba >/dev/null || ask_for '(your package manager) install powershell, or micromamba'
  echo 'Installing PowerShell from conda-forge into .tools' >&2
  micromamba create --quiet --yes --prefix "$PWD/.tools" --override-channels --channel conda-forge powershell >&2
fi

# The Python package is tested on the oldest Python that it supports.
if [ "$for_tests" ] && [ ! -x .tools/python/bin/mypy ]; then
  command -v micromamba >/dev/null || ask_for '(your package manager) install micromamba'
  echo 'Installing Python and its tools from conda-forge into .tools/python' >&2
  micromamba create --quiet --yes --prefix "$PWD/.tools/python" --override-channels --channel conda-forge \
    python=3.10 pip setuptools gymnasium=1.3 pytest ruff=0.16 mypy=1.20 >&2
fi

if [ "$for_tests" ] && [ ! -x .tools/actionlint/bin/actionlint ]; then
  command -v micromamba >/dev/null || ask_for '(your package manager) install micromamba'
  echo 'Installing actionlint from conda-forge into .tools/actionlint' >&2
  micromamba create --quiet --yes --prefix "$PWD/.tools/actionlint" --override-channels --channel conda-forge \
    actionlint=1.7 >&2
fi

# Debian has no Kubernetes servers.
if [ "${1-}" = --with-cluster ] && ! command -v kube-apiserver >/dev/null && [ ! -x .tools/cluster/bin/kubelet ]; then
  command -v micromamba >/dev/null || ask_for '(your package manager) install micromamba'
  echo 'Installing Kubernetes from conda-forge into .tools/cluster' >&2
  micromamba create --quiet --yes --prefix "$PWD/.tools/cluster" --override-channels --channel conda-forge \
    kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd >&2
fi

if [ ! -e node_modules/.package-lock.json ] || [ -n "$(find package-lock.json -newer node_modules/.package-lock.json)" ]; then
  echo 'Installing npm packages' >&2
  npm ci --include=dev --ignore-scripts >&2
fi
npm run --silent build
