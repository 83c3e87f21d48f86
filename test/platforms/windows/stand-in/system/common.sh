export PATH=/usr/sbin:/usr/bin HOME=/c/Users/user ProgramData=/c/ProgramData SystemRoot=/c/Windows LANG=C.UTF-8

mount_all() {
  mount -t devtmpfs dev /dev
  mount -t proc proc /proc
  mount -t sysfs sys /sys
  mount -t efivarfs efivars /sys/firmware/efi/efivars
  for folder in /run /tmp /media; do mount -t tmpfs tmp $folder; done
  # Windows gives each CD a letter, and reads its Joliet names.
  for drive in /dev/sr*; do
    [ ! -e "$drive" ] || mount -r -m -t iso9660 -o norock,utf8 "$drive" "/media/${drive#/dev/}"
  done
}

# The text of each element at the XPath $1 in the answer file, one a line.
answer() {
  sed 's/ xmlns="[^"]*"//' "$answers" | xmllint --xpath "$1/text()" - 2>/dev/null | sed 's/&amp;/\&/g'
}

# Runs each line as Windows would split it, if no quote is escaped.
run_lines() {
  while read -r line; do printf '%s' "$line" | xargs env || return; done
}

# Setup waits at a dialog for ever.
dialog() {
  echo "Windows Setup: $*"
  exec sleep infinity
}
