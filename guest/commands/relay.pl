# Joins standard input and output to a loopback port or a Unix socket. The first byte says that it connected.
# The engine does not pass on the end of the output while this runs, so its length is reported on standard error.
use strict;
use Socket;

my ($target) = @ARGV;
my $socket = $target =~ m{^/}
  ? dial(AF_UNIX, pack_sockaddr_un($target))
  : dial(AF_INET, pack_sockaddr_in($target, INADDR_LOOPBACK))
    || dial(AF_INET6, Socket::pack_sockaddr_in6($target, Socket::IN6ADDR_LOOPBACK));
$socket or die "nothing listens there\n";
syswrite STDOUT, "\1";

$SIG{PIPE} = 'IGNORE';
my $sender = fork // die "fork: $!\n";
if (!$sender) {
  copy(\*STDIN, $socket);
  shutdown $socket, SHUT_WR;
  exit;
}
my $length = copy($socket, \*STDOUT);
syswrite STDERR, "$length\n";
wait;

sub dial {
  my ($family, $address) = @_;
  socket my $socket, $family, SOCK_STREAM, 0 or return;
  return connect($socket, $address) && $socket;
}

sub copy {
  my ($from, $to, $total) = (@_, 0);
  while (sysread $from, my $data, 65536) {
    while (length $data) {
      my $count = syswrite $to, $data or return $total;
      substr $data, 0, $count, '';
      $total += $count;
    }
  }
  return $total;
}
