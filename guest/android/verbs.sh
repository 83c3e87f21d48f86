# What the gateway asks of Android. Arguments: a verb, then its own, with a path in full.
verb=$1
shift

fail() {
  echo "$*" >&2
  exit 1
}

# am reports some failures only in words.
start() {
  said=$(am start -W "$@" 2>&1) || fail "$said"
  case $said in *Error:*) fail "$said" ;; esac
}

case $verb in
  is-file) if [ -f "$1" ]; then echo yes; fi ;;
  is-folder) if [ -d "$1" ]; then echo yes; fi ;;
  list) cd "$1" && exec find . -mindepth 1 -maxdepth 1 -printf '%f\0' ;;
  size) exec stat -L -c %s "$1" ;;
  read)
    [ -f "$1" ] && [ -r "$1" ] || fail "$1 is not a file that can be read"
    if [ -z "$3" ]; then exec tail -c "+$2" "$1"; fi
    tail -c "+$2" "$1" 2>/dev/null | head -c "$3"
    ;;
  write) exec cat >"$1" ;;
  append) exec cat >>"$1" ;;
  make-folder) exec mkdir -p "$1" ;;
  delete-folder) exec rmdir "$1" ;;
  delete-file) exec rm "$1" ;;
  pack)
    [ -e "$1" ] || fail "$1 does not exist"
    if [ -d "$1" ]; then cd "$1" && exec tar -cf - .; fi
    cd "${1%/*}/" && exec tar -chf - "./${1##*/}"
    ;;
  open) start -a android.intent.action.VIEW -d "$1" ;;
  launch)
    app=$1
    shift
    case $app in
      */*) activity=$app ;;
      *) activity=$(cmd package resolve-activity --brief -c android.intent.category.LAUNCHER "$app" | tail -n 1) ;;
    esac
    case $activity in */*) ;; *) fail "No app named $app can be launched" ;; esac
    start -n "$activity" "$@"
    pidof -s "${activity%/*}" || echo 0
    ;;
esac
