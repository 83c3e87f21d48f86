# Stands between QEMU, on descriptor 3, and passt, whose command is the arguments. It drops the guest's packets to
# 127.0.0.0/8 and 0.0.0.0/8, for which the passt of Debian 12 would connect to the host's loopback.
# With no arguments the other side is QEMU's own slirp, on descriptor 4.
# Perl, because a Node process for each VM would take half as much memory again as the VM.
use strict;
use POSIX ();
use Socket;

use constant { LENGTH_BYTES => 4, MAX_FRAME => 65_600, ARP => 0x806, IPV4 => 0x800, ICMP => 1, TCP => 6, UDP => 17, ACK => 16, RST => 4 };

open my $guest, '+<&=', 3 or die "descriptor 3: $!\n";
my $uplink;
if (@ARGV) {
  socketpair $uplink, my $far_end, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!\n";
  if (!(fork // die "fork: $!\n")) {
    POSIX::dup2(fileno $far_end, 3);
    exec @ARGV or die "$ARGV[0]: $!\n";
  }
}
else { open $uplink, '+<&=', 4 or die "descriptor 4: $!\n" }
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
      $allowed .= $frame if $type == ARP || $type == IPV4 && $network != 127 && $network != 0 && (@ARGV || suits_slirp($frame));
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

# slirp takes its own network and broadcasts to the host's loopback. Only DHCP, DNS and answers may go there.
sub suits_slirp {
  my $packet = substr $_[0], LENGTH_BYTES + 14;
  my ($first, $fragment, $protocol, $to) = unpack 'C x5 n x C x6 N', $packet;
  return 1 if $to >> 8 != 0x0a0002 && $to != 0xffffffff;
  my $header_bytes = ($first & 15) * 4;
  return 0 if $fragment & 0x3fff || length $packet < $header_bytes + 14;
  my ($port, $flags) = unpack "x$header_bytes x2 n x9 C", $packet;
  return $to == 0x0a000203 && $port == 53 || $protocol == UDP && $port == 67 && ($to == 0xffffffff || $to == 0x0a000202)
    || $protocol == TCP && $flags & (ACK | RST) || $protocol == ICMP && $to == 0x0a000202;
}

sub put {
  my ($to, $data) = @_;
  while (length $data) {
    my $count = syswrite $to, $data or return 0;
    substr $data, 0, $count, '';
  }
  return 1;
}
