# What the gateway asks of a Linux guest. Arguments: a verb, then its own.
verb=$1
shift

fail() {
  echo "$*" >&2
  exit 1
}

need() {
  command -v "$1" >/dev/null || fail "$1 is not installed in this image"
}

# Prints the pid of a program that outlives this command.
detach() {
  setsid "$@" </dev/null >/dev/null 2>&1 &
  echo $!
}

case ${1-} in
  '~' | '~/'*) path=$HOME${1#?} ;;
  /*) path=$1 ;;
  *) path=./${1-} ;;
esac

case $verb in
  window-* | active-window | pointer | scroll-sideways) need xdotool ;;
esac
case $verb in
  window-*) xdotool getwindowname "$1" >/dev/null 2>&1 || fail "Window not found: $1" ;;
esac

case $verb in
  run) exec /bin/sh -c "$1" ;;
  is-file) [ ! -f "$path" ] || echo yes ;;
  is-folder) [ ! -d "$path" ] || echo yes ;;
  list) exec find -H "$path/" -mindepth 1 -maxdepth 1 -printf '%f\0' ;;
  size) exec stat -L -c %s "$path" ;;
  read) exec dd status=none bs=1M iflag=skip_bytes,count_bytes if="$path" skip="$2" ${3:+count="$3"} ;;
  write) exec dd status=none bs=1M of="$path" ;;
  append) exec dd status=none bs=1M oflag=append conv=notrunc of="$path" ;;
  make-folder) exec mkdir -p "$path" ;;
  delete-folder) exec rmdir "$path" ;;
  delete-file) exec rm "$path" ;;
  open)
    need xdg-open
    case $1 in
      [a-zA-Z]*://* | mailto:*) path=$1 ;;
      *) [ -e "$path" ] || fail "$1 does not exist" ;;
    esac
    detach xdg-open "$path"
    ;;
  launch)
    need "$1"
    detach -- "$@"
    ;;
  launch-line)
    # What comes after the first word may be any shell syntax.
    case ${1%% *} in *[!a-zA-Z0-9_./-]* | '') ;; *) need "${1%% *}" ;; esac
    detach /bin/sh -c "$1"
    ;;
  environment) cat /proc/[0-9]*/environ 2>/dev/null | tr '\0' '\n' | sed -n 's/^XDG_CURRENT_DESKTOP=//p' | head -n 1 ;;
  pointer)
    place=$(xdotool getmouselocation --shell)
    eval "$place"
    echo "$X $Y"
    ;;
  scroll-sideways) exec xdotool click --repeat "$2" --delay 10 "$([ "$1" = left ] && echo 6 || echo 7)" ;;
  active-window) xdotool getactivewindow 2>/dev/null || fail 'No active window' ;;
  windows)
    need wmctrl
    windows=$(wmctrl -l)
    printf '%s\n' "$windows" | while read -r id _ _ title; do [ -z "$id" ] || printf '%d %s\n' "$id" "$title"; done
    ;;
  window-name) exec xdotool getwindowname "$1" ;;
  window-resize) exec xdotool windowsize "$@" ;;
  window-move) exec xdotool windowmove -- "$@" ;;
  window-minimize) exec xdotool windowminimize "$1" ;;
  window-activate) exec xdotool windowactivate "$1" ;;
  window-maximize) need wmctrl && exec wmctrl -i -r "$1" -b add,maximized_vert,maximized_horz ;;
  window-close) need wmctrl && exec wmctrl -i -c "$1" ;;
  *) fail "unknown verb $verb" ;;
esac
