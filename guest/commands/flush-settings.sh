# shellcheck shell=sh
# Gets the settings that a desktop writes late onto the disk.
pause=0
for file in /proc/[0-9]*/comm; do
  { read -r name <"$file"; } 2>/dev/null || continue
  process=${file%/comm}
  case $name in
    # XFCE writes five seconds after a change, or as this ends. D-Bus starts it again when it is needed.
    xfconfd)
      kill "${process#/proc/}" 2>/dev/null || continue
      for _ in $(seq 300); do
        [ -e "$process/fd/1" ] || break
        sleep 0.1
      done
      ;;
    # These cannot be asked, and write ten seconds after a change.
    chromium | chrome) pause=11 ;;
    xfdesktop | soffice.bin | firefox* | thunderbird*) [ "$pause" -gt 2 ] || pause=2 ;;
  esac
done
sleep "$pause"
