# Makes one entry. Arguments: its type, path, owner and mode, and a link's target. A file's content is the input.
path=$2 owner=$3 mode=$4

# Shared storage has no owners or modes of its own.
own() {
  case $(realpath "$1") in /storage/* | /mnt/*) return ;; esac
  chown "$owner:$owner" "$1"
  chmod "$2" "$1"
}

folder() {
  [ -d "${1:-/}" ] && return
  folder "${1%/*}" 755
  mkdir "$1"
  own "$1" "$2"
}

folder "${path%/*}" 755
case $1 in
  directory) folder "$path" "$mode" ;;
  symlink) ln -sfn -- "$5" "$path" ;;
  file)
    [ ! -L "$path" ] || rm "$path"
    cat >"$path"
    own "$path" "$mode"
    ;;
esac
