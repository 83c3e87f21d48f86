# Writes the file or folder $1 as tar archives, one after another.
[ -e "$1" ] || { echo "$1 does not exist" >&2; exit 1; }
# Without this, Apple's tar adds a "._" file for each file's extended attributes.
export COPYFILE_DISABLE=1 LC_ALL=en_US.UTF-8
if [ ! -d "$1" ]; then
  cd "${1%/*}/"
  exec /usr/bin/tar -c -f - --format gnutar -L "./${1##*/}"
fi
cd "$1"
/usr/bin/find . ! \( -type f -links +1 \) -exec /usr/bin/tar -c -f - --format gnutar -n {} +
# This tar stores a second hard link without its content, so each of those gets an archive of its own.
/usr/bin/find . -type f -links +1 -exec /bin/sh -ec 'for file; do /usr/bin/tar -c -f - --format gnutar "$file"; done' sh {} +
