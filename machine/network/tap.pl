# Gives the network namespace that it runs in a card, and carries that card's frames over standard input and output.
# Arguments: the first three numbers of its address, its MTU, and the process that it ends with. With no process, an
# engine carries the frames. It uses no module, since it also runs where there is only perl itself.
my ($subnet, $mtu, $pid) = @ARGV;
my %request = (TUNSETIFF => 0x400454ca, SIOCADDRT => 0x890b, SIOCSIFFLAGS => 0x8914, SIOCSIFADDR => 0x8916,
  SIOCSIFNETMASK => 0x891c, SIOCSIFMTU => 0x8922);
my ($IFF_TAP_NO_PI, $IFF_UP, $RTF_UP_GATEWAY, $SYS_PIDFD_OPEN) = (0x1002, 1, 3, 434);

sub address { pack 'S x2 C4 x8', 2, split /\./, $_[0] }

sub set {
  my ($handle, $name, $value) = @_;
  ioctl $handle, $request{$name}, $value or die "$name: $!\n";
}

sub card { pack 'a16 a24', 'eth0', $_[0] }

open my $tap, '+<', '/dev/net/tun' or die "/dev/net/tun: $!\n";
set($tap, TUNSETIFF => card(pack 'S', $IFF_TAP_NO_PI));
socket my $socket, 2, 2, 0 or die "socket: $!\n";
set($socket, SIOCSIFMTU => card(pack 'i', $mtu));
set($socket, SIOCSIFADDR => card(address("$subnet.15")));
set($socket, SIOCSIFNETMASK => card(address('255.255.255.0')));
set($socket, SIOCSIFFLAGS => card(pack 'S', $IFF_UP));
set($socket, SIOCADDRT => pack 'x8 a16 a16 a16 S x62', address('0.0.0.0'), address("$subnet.2"), address('0.0.0.0'), $RTF_UP_GATEWAY);
my $owner = $pid ? syscall $SYS_PIDFD_OPEN, $pid + 0, 0 : undef;
die "pidfd_open: $!\n" if $owner < 0;
syswrite STDERR, "ready\n";

my ($pending, $is_heard) = ('', $pid);
while (1) {
  my $readers = '';
  vec($readers, $_, 1) = 1 for 0, $owner // (), $is_heard ? fileno $tap : ();
  next if select($readers, undef, undef, undef) < 0;
  exit if $owner && vec $readers, $owner, 1;
  if (vec $readers, 0, 1) {
    sysread STDIN, $pending, 262_144, length $pending or exit;
    $is_heard = 1;
    while (length $pending >= 4 && length $pending >= 4 + unpack 'N', $pending) {
      my $frame = substr $pending, 0, 4 + unpack('N', $pending), '';
      syswrite $tap, $frame, length $frame, 4;
    }
  }
  next if !vec $readers, fileno $tap, 1;
  sysread $tap, my $frame, 65_600 or next;
  for (my $rest = pack 'N/a', $frame; length $rest;) {
    vec(my $writers = '', 1, 1) = 1;
    select undef, $writers, undef, undef;
    substr $rest, 0, syswrite(STDOUT, $rest) || exit, '';
  }
}
