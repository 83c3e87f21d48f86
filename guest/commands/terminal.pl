# Runs a shell on a new terminal, and exits as it does. Arguments: the columns, the rows, and perhaps a command line.
# Its output is the shell's pid on a line, and then what the terminal shows. Its input is lines of "type HEX" and
# "resize COLUMNS ROWS".
use strict;
use Fcntl qw(O_NOCTTY O_NONBLOCK O_RDWR);
use POSIX ();

use constant { TIOCSPTLCK => 0x40045431, TIOCGPTN => 0x80045430, TIOCSWINSZ => 0x5414 };

my ($columns, $rows, $command) = @ARGV;
sysopen my $terminal, '/dev/ptmx', O_RDWR | O_NOCTTY | O_NONBLOCK or die "/dev/ptmx: $!\n";
my $number = pack 'i', 0;
ioctl($terminal, TIOCSPTLCK, $number) && ioctl($terminal, TIOCGPTN, $number) or die "A new terminal: $!\n";
resize($columns, $rows);
my $pid = fork // die "fork: $!\n";
if (!$pid) {
  POSIX::setsid();
  open my $own, '+<', '/dev/pts/' . unpack 'i', $number or die "A new terminal: $!\n";
  POSIX::dup2(fileno $own, $_) for 0 .. 2;
  exec -x '/bin/bash' ? '/bin/bash' : '/bin/sh', defined $command ? ('-c', $command) : ();
}
$| = 1;
print "$pid\n";

my ($requests, $typed, $has_ended) = ('', '');
while (1) {
  my ($readers, $writers) = ('', '');
  vec($readers, fileno $terminal, 1) = 1;
  vec(length $typed ? $writers : $readers, length $typed ? fileno $terminal : 0, 1) = 1;
  select $readers, $writers, undef, $has_ended ? 0 : 0.2;
  my $count = sysread $terminal, my $shown, 65_536;
  print $shown if $count;
  last if $has_ended && !$count;
  # The shell has closed its terminal, or has yet to open it.
  select undef, undef, undef, 0.01 if !defined $count && $! == POSIX::EIO;
  substr $typed, 0, syswrite($terminal, $typed) // 0, '' if length $typed;
  if (vec $readers, 0, 1) { sysread STDIN, $requests, 65_536, length $requests or exit 1 }
  while ($requests =~ s/^(\w+) (.*)\n//) { $1 eq 'type' ? $typed .= pack 'H*', $2 : resize(split ' ', $2) }
  $has_ended ||= waitpid $pid, POSIX::WNOHANG;
}
exit($? & 127 ? 128 + ($? & 127) : $? >> 8);

sub resize { ioctl $terminal, TIOCSWINSZ, my $size = pack 'S2 x4', reverse @_ }
