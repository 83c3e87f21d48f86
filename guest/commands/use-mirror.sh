# Points apt at the mirror $1 for as long as this machine runs, in a way that no layer records.
# For an HTTPS mirror on the host $2, the input holds the certificate authorities.
case $1 in https:*)
  cat >/run/gilt-authorities.pem
  echo "Acquire::https::$2::CaInfo \"/run/gilt-authorities.pem\";" >"$APT_CONFIG"
  chmod 644 /run/gilt-authorities.pem "$APT_CONFIG"
  ;;
esac
[ -e /etc/apt/mirrors/debian.list ] || exit 0

replace() {
  if [ -d /run/systemd/system ]; then
    copy=$(mktemp -p /run)
    chmod 644 "$copy"
    mount --bind "$copy" "$1"
  fi
  # In a container this comes before the listing that the step's changes are measured against.
  echo "$2" >"$1"
}

# On overlayfs only the first use of /tmp moves its change time. That must be the step's, as it is without a mirror.
export TMPDIR=/run
replace /etc/apt/mirrors/debian.list "$1"
replace /etc/apt/mirrors/debian-security.list "$1-security"
for file in /etc/apt/sources.list.d/debian-updates.list /etc/apt/sources.list.d/debian-security.list; do
  [ -e $file ] && read -r _ uri suite _ <$file || continue
  /usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file "$uri/dists/$suite/Release" "/run/gilt-$suite" >/dev/null 2>&1 && continue
  echo "The mirror has no $suite, so apt does without it."
  replace $file ''
done
