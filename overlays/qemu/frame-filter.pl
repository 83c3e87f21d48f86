# Stands between QEMU, on descriptor 3, and passt, whose command is the arguments. It drops the guest's packets to
# 127.0.0.0/8 and 0.0.0.0/8, for which the passt of Debian 12 would connect to the host's loopback.
# Perl, because a Node process for each VM would take half as much memory again as the VM.
use strict;
use POSIX ();
use Socket;

use constant { LENGTH_BYTES => 4, MAX_FRAME => 65_600, ARP => 0x806, IPV4 => 0x800 };

open my $guest, '+<&=', 3 or die "descriptor 3: $!\n";
socketpair my $uplink, my $far_end, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!\n";
if (!(fork // die "fork: $!\n")) {
  POSIX::dup2(fileno $far_end, 3);
  exec @ARGV or die "$ARGV[0]: $!\n";
}
close $far_end;
$SIG{PIPE} = 'IGNORE';

if (fork // die "fork: $!\n") {
  my $pending = '';
  READ: while (sysread $guest, $pending, 262_144, length $pending) {
    my $allowed = '';
    while (length $pending >= LENGTH_BYTES) {
      my $length = unpack 'N', $pending;
      last READ if $length > MAX_FRAME;
      last if length $pending < LENGTH_BYTES + $length;
      my $frame = substr $pending, 0, LENGTH_BYTES + $length, '';
      next if $length < 34;
      my ($type, $network) = unpack 'x16 n x16 C', $frame;
      $allowed .= $frame if $type == ARP || $type == IPV4 && $network != 127 && $network != 0;
    }
    put($uplink, $allowed) or last;
  }
}
else {
  my $data;
  1 while sysread($uplink, $data, 262_144) && put($guest, $data);
}
# This ends the other direction, and passt.
shutdown $_, SHUT_RDWR for $guest, $uplink;

sub put {
  my ($to, $data) = @_;
  while (length $data) {
    my $count = syswrite $to, $data or return 0;
    substr $data, 0, $count, '';
  }
  return 1;
}
