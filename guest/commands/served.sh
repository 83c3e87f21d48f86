# Runs commands for the host through a server that answers only with text, and only at the end. Arguments: a verb, the
# password for sudo, the start of the job's file names, then the verb's own. $0 is this script's text.
verb=$1 password=$2 job=$3
shift 3

become() {
  user=$1
  shift
  [ "$user" != "$(id -un)" ] || { "$@"; return; }
  printf '#!/bin/sh\nprintf "%%s\\n" "$GILT_PASSWORD"\n' >"$job.ask"
  chmod 700 "$job.ask"
  GILT_PASSWORD=$password SUDO_ASKPASS=$job.ask sudo -A -H -u "$user" -- "$@"
}

# Gives a command pipes, since its ">/dev/stdout" would empty a file, and notes its exit code once they are emptied.
RELAY='
  my ($exit_file, @command) = @ARGV;
  my @pipes = map { pipe my $reader, my $writer; [$reader, $writer, $_] } \*STDOUT, \*STDERR;
  my $pid = fork || do { open $_->[2], ">&", $_->[1] for @pipes; exec @command; exit 127 };
  close $_->[1] for @pipes;
  sub copy {
    my ($wanted, $data) = "";
    vec($wanted, fileno $_->[0], 1) = 1 for @pipes;
    select $wanted, undef, undef, $_[0];
    @pipes = grep { !vec($wanted, fileno $_->[0], 1) || sysread($_->[0], $data, 1 << 20) && (!$pid || syswrite $_->[2], $data) } @pipes;
  }
  copy(@pipes ? 0.2 : 0.01) until waitpid $pid, 1;
  my $code = $? & 127 ? 128 + ($? & 127) : $? >> 8;
  copy(0);
  open my $file, ">", $exit_file;
  syswrite $file, "$code\n";
  $pid = 0;
  copy(undef) while @pipes'

piece() { tail -c "+$(($2 + 1))" "$job.$1" | head -c "$3" | base64 -w 0; }

case $verb in
  start)
    : >"$job.out" 2>"$job.err"
    setsid perl -e "$RELAY" "$job.exit" sh -c "$0" "$0" run "$password" "$job" </dev/null >>"$job.out" 2>>"$job.err" &
    echo $! >"$job.pid"
    ;;
  run)
    # It sets the arguments: the user, the tag, then the variables and the command.
    . "$job.sh"
    user=$1
    shift
    cat "$job".in.* 2>/dev/null | become "$user" sh -c 'ulimit -S -m "$1"; shift; umask 022; cd 2>/dev/null; exec env "$@"' sh "$@"
    exit
    ;;
  wake)
    # Measured before sudo, which takes a while.
    lag=$(($1 - $(date +%s%3N)))
    become root sh -ec '
      now=$(($(date +%s%3N) + $1))
      date -s "@${now%???}.${now#"${now%???}"}" >/dev/null
      perl -e "open R, q(>/dev/urandom); syswrite R, shift; ioctl R, 0x5207, 0 or die qq(reseeding: \$!)" "$2"' sh "$lag" "$2"
    code=$?
    rm -f "$job".*
    exit $code
    ;;
  forget) exec rm -f "$job".* ;;
esac

# Waits a little for news. Prints the exit code if this is the last of the output, then what is new of each output.
out=$1 err=$2 most=$3
read -r pid <"$job.pid" || exit
for pause in 0.02 0.05 0.1 0.2 0.3 0.5 0.5 0; do
  [ -d "/proc/$pid" ] || [ -s "$job.exit" ] || echo 137 >"$job.exit"
  code=
  [ ! -s "$job.exit" ] || read -r code <"$job.exit"
  set -- $(stat -c %s "$job.out" "$job.err")
  [ -z "$code" ] && [ "$1 $2" = "$out $err" ] || break
  sleep $pause
done
[ $(($1 - out)) -le "$most" ] && [ $(($2 - err)) -le "$most" ] || code=
printf '%s\n' "$code"
[ "$1" = "$out" ] || piece out "$out" "$most"
echo
[ "$2" = "$err" ] || piece err "$err" "$most"
[ -z "$code" ] || rm -f "$job".*
