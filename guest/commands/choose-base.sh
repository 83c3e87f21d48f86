# A hook for mmdebstrap, which has set up apt for an empty system. Lists the files of a minimal Debian
# of the suite $GILT_SUITE, as packages.sh does.
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
# In a container, use-mirror.sh has left this for an HTTPS mirror.
[ ! -e /run/gilt-apt.conf ] || cat /run/gilt-apt.conf >>"$APT_CONFIG"
# mmdebstrap adds the suites with updates only for its own mirror.
sources=$1/etc/apt/sources.list
add_source() {
  if /usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file "$1/dists/$2/Release" "$sources.$2" >/dev/null 2>&1; then
    read -r first <"$sources"
    echo "${first%% http*} $1 $2 main" >>"$sources"
  else
    echo "The mirror has no $2, so apt does without it." >&2
  fi
}
if [ -n "$GILT_MIRROR" ]; then
  add_source "$GILT_MIRROR" "$GILT_SUITE-updates"
  add_source "$GILT_MIRROR-security" "$GILT_SUITE-security"
fi
private_apt() { apt-get -o APT::Sandbox::User=root -o Acquire::Languages=none -o Acquire::Retries=3 "$@"; }
private_apt update --error-on=any >&2
private_apt indextargets --format 'repository $(REPO_URI)'
private_apt install --yes --no-install-recommends --print-uris -o Acquire::ForceHash=SHA256 apt \
  "?narrow(?or(?archive(^$GILT_SUITE\$),?codename(^$GILT_SUITE\$)),?or(?essential,?priority(required)))"
