# Joins standard input and output to a loopback port or a Unix socket. The first byte says that it connected.
use strict;
use Socket;

my ($target) = @ARGV;
my $socket = $target =~ m{^/}
  ? dial(AF_UNIX, pack_sockaddr_un($target))
  : dial(AF_INET, pack_sockaddr_in($target, INADDR_LOOPBACK))
    || dial(AF_INET6, Socket::pack_sockaddr_in6($target, Socket::IN6ADDR_LOOPBACK));
$socket or die "nothing listens there\n";
syswrite STDOUT, "\1";

my $sender = fork // die "fork: $!\n";
if (!$sender) {
  copy(\*STDIN, $socket);
  shutdown $socket, SHUT_WR;
  exit;
}
$SIG{PIPE} = 'IGNORE';
copy($socket, \*STDOUT);
kill 'KILL', $sender;
wait;

sub dial {
  my ($family, $address) = @_;
  socket my $socket, $family, SOCK_STREAM, 0 or return;
  return connect($socket, $address) && $socket;
}

sub copy {
  my ($from, $to) = @_;
  while (sysread $from, my $data, 65536) {
    substr $data, 0, syswrite($to, $data) || return, '' while length $data;
  }
}
