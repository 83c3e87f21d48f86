#!/bin/sh
# Stands in for Android's own commands, by the name that it is called under. /run is the guest's memory.
name=${0##*/}
refuse() {
  echo "$name: $*" >&2
  exit 255
}
numbers() {
  for word; do [[ $word == +([0-9]) ]] || refuse "Invalid arguments: $word"; done
}
keys() {
  for word; do
    [[ $word == KEYCODE_@([A-Z0-9]|BACK|HOME|APP_SWITCH|ENTER|TAB|DEL|VOLUME_UP|DPAD_@(UP|DOWN|LEFT|RIGHT)|@(CTRL|SHIFT|ALT)_LEFT) ]] ||
      refuse "Unknown keycode: $word"
  done
}
[ -e /run/booted ] || [ "$name" = getprop ] || [ "$name" = su ] || refuse "Can't find service"

case $name:$#:$* in
  'getprop:1:sys.boot_completed') cat /run/booted 2>/dev/null || echo ;;
  su:*)
    id "$1" >/dev/null 2>&1 || refuse "invalid uid/gid '$1'"
    export USER=$1
    shift
    exec "$@"
    ;;
  # Only what was synced reaches the disk.
  sync:0:) tar -cf /run/synced.tar -C /data . ;;
  'svc:2:power shutdown')
    cat /run/settings >>/data/settings 2>/dev/null
    sync
    touch /run/off
    sleep 60
    ;;
  'svc:3:power stayon true' | 'locksettings:2:set-disabled true') ;;
  settings:4:put\ @(system|secure|global)\ *) echo "$2 $3 $4" >>/run/settings ;;
  settings:3:get\ *) cat /data/settings /run/settings 2>/dev/null | sed -n "s/^$2 $3 //p" | tail -n 1 ;;
  'cmd:3:alarm set-time '+([0-9])) echo "$3" >/run/clock ;;
  'cmd:6:package resolve-activity --brief -c android.intent.category.LAUNCHER '*)
    if [ -e "/data/app/$6" ]; then printf 'priority=0 isDefault=false\n%s/.Main\n' "$6"; else echo 'No activity found'; fi
    ;;
  'pm:5:install -r -g -t /data/local/tmp/'*.apk)
    package=$(sed -n 's/^package=//p' "$5")
    [ -n "$package" ] || { echo 'Failure [INSTALL_PARSE_FAILED_NOT_APK]'; exit 1; }
    cp "$5" "/data/app/$package" && echo Success
    ;;
  'pm:2:list packages') ls /data/app | sed 's/^/package:/' ;;
  am:*:'start -W -n '* | 'am:6:start -W -a android.intent.action.VIEW -d '*)
    if [ "$3" = -n ] && [ ! -e "/data/app/${4%/*}" ]; then echo "Error: Activity class {$4} does not exist."; exit; fi
    echo "$*" >>/run/started
    echo app >/run/screen
    ;;
  screencap:0:) exec cat "/mnt/$(cat /run/screen)" ;;
  input:*)
    verb=$1
    shift
    case $verb:$# in
      tap:2 | swipe:5 | draganddrop:5) numbers "$@" ;;
      keyevent:1 | keycombination:[2-9]) keys "$@" ;;
      text:1) [[ $1 == +([\ -~]) ]] || refuse NullPointerException; set -- "${1//'%s'/ }" ;;
      *) refuse "Unknown command: $verb" ;;
    esac
    # The real one takes a while too, which shows up a reply that comes early.
    sleep 0.05
    print -r -- "$verb $*" >>/run/input
    case "$verb $*" in tap*) echo app >/run/screen ;; *KEYCODE_HOME) echo home >/run/screen ;; esac
    ;;
  *) refuse "unexpected arguments: $*" ;;
esac
