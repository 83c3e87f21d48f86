# What the gateway asks of macOS, but for windows. The verbs are those of guest/commands/desktop.sh.
verb=$1
shift
case $verb in
  run) exec /bin/sh -c "$1" ;;
  launch | launch-line)
    # A name that is no program may be an application's, such as Safari.
    program=$1
    [ "$verb" = launch ] || case ${1%% *} in *[!a-zA-Z0-9_./-]* | '') program=sh ;; *) program=${1%% *} ;; esac
    # The disk ignores case, so Mail would be /usr/bin/mail.
    for folder in /Applications /System/Applications /System/Applications/Utilities; do
      [ ! -d "$folder/$1.app" ] || program=
    done
    if [ -n "$program" ] && command -v "$program" >/dev/null; then
      [ "$verb" = launch ] || set -- /bin/sh -c "$1"
      "$@" </dev/null >/dev/null 2>&1 &
      echo $!
    else
      app=$1
      shift
      /usr/bin/open -a "$app" --args "$@"
      # 0 stands for an application whose process has another name.
      /usr/bin/pgrep -n -i -x "$(basename "$app" .app)" 2>/dev/null || echo 0
    fi
    exit
    ;;
esac

# The pasteboard's tools take their encoding from the locale.
export PATH=/usr/bin:/bin LC_ALL=en_US.UTF-8
target=${1-}
case $target in
  /*) ;;
  '~' | '~/'*) target=$HOME${target#?} ;;
  [a-zA-Z]*://* | mailto:*) [ "$verb" = open ] || target=./$target ;;
  *) target=./$target ;;
esac

case $verb in
  is-file) if [ -f "$target" ]; then echo yes; fi ;;
  is-folder) if [ -d "$target" ]; then echo yes; fi ;;
  list)
    cd "$target"
    for name in * .[!.]* ..?*; do
      if [ -e "$name" ] || [ -L "$name" ]; then printf '%s\0' "$name"; fi
    done
    ;;
  size) stat -L -f %z "$target" ;;
  read)
    [ -f "$target" ] && [ -r "$target" ] || { echo "$1 is not a file that can be read" >&2; exit 1; }
    # This head refuses a count of 0.
    tail -c "+$(($2 + 1))" "$target" 2>/dev/null | case $3 in '') cat ;; 0) ;; *) head -c "$3" ;; esac
    ;;
  write) cat >"$target" ;;
  append) cat >>"$target" ;;
  make-folder) mkdir -p "$target" ;;
  delete-folder) rmdir "$target" ;;
  delete-file) rm "$target" ;;
  open) open "$target" ;;
  get-clipboard) pbpaste ;;
  set-clipboard) pbcopy ;;
  environment) echo Aqua ;;
  *) echo "unknown verb $verb" >&2; exit 1 ;;
esac
