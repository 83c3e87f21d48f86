# Stands between a guest, on descriptor 3, and its uplink. Both carry Ethernet frames, each after its length.
# It passes what policy.pl allows, answers the rest with a refusal, and says so on standard error.
# Arguments: NAME=VALUE settings, `--`, and the command of the uplink, which gets descriptor 3. With no command, the
# uplink is on descriptor 4.
# Perl, because a Node process for each VM would take half as much memory again as the VM.
use strict;
use Fcntl qw(F_SETFL O_NONBLOCK);
use POSIX ();
use Socket;

use constant { LENGTH_BYTES => 4, ETHERNET_BYTES => 14, MAX_FRAME => 65_600, MAX_QUEUE => 4 << 20, MAX_LOGGED => 200 };
use constant { ARP => 0x806, IPV4 => 0x800, ICMP => 1, TCP => 6, UDP => 17, SYN => 2, RST => 4, ACK => 16 };
use constant { DHCP => 67, BROADCAST => 0xffffffff, FIRST_MULTICAST => 0xe0000000 };

BEGIN { require(__FILE__ =~ s/filter\.pl$/policy.pl/r) }

# subnet: the first three numbers of the guest's address. allow: targets, with commas between them.
# slirp: the uplink is QEMU's. engine: the guest's side is a container engine's stream.
my %settings;
$settings{$1} = $2 while @ARGV && shift(@ARGV) =~ /^(\w+)=(.*)$/;
allow_targets(split /,/, $settings{allow});
my $subnet = unpack 'N', inet_aton("$settings{subnet}.0");
my ($gateway, $resolver) = ($subnet + 2, $subnet + 3);

$SIG{PIPE} = 'IGNORE';
my $guest = side(descriptor(3));
my $uplink = @ARGV ? undef : side(descriptor(4));
my ($uplink_pid, $uplink_started, %logged);
# An empty frame tells tap.pl that this process has its connection now.
$guest->{out} = pack 'N', 0 if $settings{engine};

while (1) {
  my ($readers, $writers) = ('', '');
  # The guest is always read, so that neither side can wait for the other.
  vec($readers, fileno $guest->{socket}, 1) = 1;
  vec($readers, fileno $uplink->{socket}, 1) = 1 if $uplink && length $guest->{out} < MAX_QUEUE;
  vec($writers, fileno $_->{socket}, 1) = 1 for grep { $_ && length $_->{out} } $guest, $uplink;
  next if select($readers, $writers, undef, undef) < 0;
  if ($uplink && vec $readers, fileno $uplink->{socket}, 1) {
    receive($uplink, sub { $guest->{out} .= $_[0] }) or @ARGV ? end_uplink() : last;
  }
  if (vec $readers, fileno $guest->{socket}, 1) { receive($guest, \&from_guest) or last }
  substr $guest->{out}, 0, syswrite($guest->{socket}, $guest->{out}) // 0, '' if length $guest->{out};
  send_frames($uplink) if $uplink;
}
kill 'KILL', $uplink_pid if $uplink_pid;

sub descriptor {
  open my $handle, '+<&=', $_[0] or die "descriptor $_[0]: $!\n";
  return $handle;
}

sub side {
  fcntl $_[0], F_SETFL, O_NONBLOCK;
  return { socket => $_[0], raw => '', in => '', out => '' };
}

# One frame to a write, so that the kernel cuts it in two at most, and never within its length. An older passt loses
# its place at any other cut, and would then take a guest's data for frames that nothing has checked.
sub send_frames {
  my ($side) = @_;
  while (length $side->{out}) {
    $side->{unsent} ||= LENGTH_BYTES + unpack 'N', $side->{out};
    my $count = syswrite $side->{socket}, $side->{out}, $side->{unsent} or return;
    substr $side->{out}, 0, $count, '';
    $side->{unsent} -= $count;
  }
}

# Hands each whole frame to $take, with its length in front. Returns whether the side goes on.
sub receive {
  my ($side, $take) = @_;
  my $buffer = $settings{engine} && $side == $guest ? \$side->{raw} : \$side->{in};
  my $count = sysread $side->{socket}, $$buffer, 262_144, length $$buffer;
  return !defined $count && $! == POSIX::EAGAIN if !$count;
  # An engine puts a header of its own before each piece of output. Stream 1 is standard output.
  while (length $side->{raw} >= 8) {
    my ($stream, $length) = unpack 'C x3 N', $side->{raw};
    last if length $side->{raw} < 8 + $length;
    my $piece = substr $side->{raw}, 0, 8 + $length, '';
    $side->{in} .= substr $piece, 8 if $stream == 1;
  }
  while (length $side->{in} >= LENGTH_BYTES) {
    my $length = unpack 'N', $side->{in};
    return 0 if $length > MAX_FRAME;
    last if length $side->{in} < LENGTH_BYTES + $length;
    $take->(substr $side->{in}, 0, LENGTH_BYTES + $length, '');
  }
  return 1;
}

sub from_guest {
  my ($frame) = @_;
  return if length $frame < LENGTH_BYTES + ETHERNET_BYTES + 20;
  my $type = unpack 'x16 n', $frame;
  return if $type != ARP && !($type == IPV4 && passes($frame));
  # A guest that wakes announces its own address, which is no reason to start an uplink.
  return if !$uplink && $type == ARP && substr($frame, 32, 4) eq substr $frame, 42, 4;
  $uplink ||= start_uplink() or return;
  $uplink->{out} .= $frame if length $uplink->{out} < MAX_QUEUE;
}

sub passes {
  my ($frame) = @_;
  my $packet = substr $frame, LENGTH_BYTES + ETHERNET_BYTES, 80;
  my ($first, $fragment, $protocol, $to) = unpack 'C x5 n x C x6 N', $packet;
  my $header_bytes = ($first & 15) * 4;
  return 0 if $first >> 4 != 4 || $header_bytes < 20;
  # A later fragment could replace the port that an earlier one names.
  my $has_port = !($fragment & 0x3fff) && length $packet >= $header_bytes + ({ TCP, 20, UDP, 8 }->{$protocol} // 80);
  my ($port, $flags) = $has_port ? unpack "x$header_bytes x2 n x9 C", "$packet\0\0\0\0\0\0" : ();

  return 1 if $protocol == UDP && $port == DHCP && ($to == BROADCAST || $to == $gateway);
  return 1 if $to == $resolver && $port == DNS && ($protocol == UDP || $settings{slirp});
  # The host's own connections to the guest come from the gateway.
  return 1 if $settings{slirp} && $to == $gateway && ($protocol == TCP && $flags & (ACK | RST) || $protocol == ICMP);
  # An uplink takes the gateway to the host's loopback, and QEMU's takes its whole subnet there.
  my $address = $to == $gateway ? LOCALHOST : $to;
  my $has_no_route = $to != $gateway && ($to >> 8 == $subnet >> 8 || $to >> 24 == 127 || $to >> 24 == 0 || $to == BROADCAST);
  return 1 if !$has_no_route && is_allowed($address, $port);

  # Programs send these all day, and expect no answer.
  return 0 if $to >= FIRST_MULTICAST;
  refuse($frame, $header_bytes, $protocol, $flags) if !($fragment & 0x1fff);
  tell_of($address, $port) if !$has_no_route;
  return 0;
}

# A reset or an ICMP error, so that the guest's program fails at once.
sub refuse {
  my ($frame, $header_bytes, $protocol, $flags) = @_;
  my ($their_mac, $guest_mac, $packet) = unpack 'x4 a6 a6 x2 a*', $frame;
  my $ends = substr($packet, 16, 4) . substr $packet, 12, 4;
  return if length $guest->{out} > MAX_QUEUE || length $packet < $header_bytes + 8;
  my ($answer, $body);
  if ($protocol == TCP) {
    return if !defined $flags || $flags & RST;
    my ($from, $to, $sequence, $acknowledged) = unpack "x$header_bytes n n N N", $packet;
    my @numbers = $flags & ACK ? ($acknowledged, 0, 0x50, RST) : (0, $sequence + 1 & 0xffffffff, 0x50, RST | ACK);
    ($answer, $body) = (TCP, pack 'n n N N C C x6', $to, $from, @numbers);
    substr $body, 16, 2, checksum($ends . pack('n n', TCP, length $body) . $body);
  }
  else {
    # Destination unreachable: for UDP its port, and else by a filter.
    ($answer, $body) = (ICMP, pack('C C x6', 3, $protocol == UDP ? 3 : 13) . substr $packet, 0, $header_bytes + 8);
    substr $body, 2, 2, checksum($body);
  }
  my $header = pack('n n x4 C C x2', 0x4500, 20 + length $body, 64, $answer) . $ends;
  substr $header, 10, 2, checksum($header);
  $guest->{out} .= pack 'N/a', $guest_mac . $their_mac . pack('n', IPV4) . $header . $body;
}

sub checksum {
  my $sum = unpack '%32n*', $_[0];
  $sum = ($sum & 0xffff) + ($sum >> 16) while $sum >> 16;
  return pack 'n', ~$sum & 0xffff;
}

sub tell_of {
  my ($address, $port) = @_;
  my $target = inet_ntoa(pack 'N', $address) . ($port ? ":$port" : '');
  return if keys %logged > MAX_LOGGED || $logged{$target}++;
  syswrite STDERR, keys %logged > MAX_LOGGED
    ? "gilt: further refused connections are not listed\n"
    : "gilt: refused a connection to $target. To allow it, pass --allow $target\n";
}

# At the guest's first frame, so that a machine that never uses its network pays for no uplink.
sub start_uplink {
  return if time == $uplink_started;
  $uplink_started = time;
  socketpair my $near_end, my $far_end, AF_UNIX, SOCK_STREAM, 0 or return;
  $uplink_pid = fork // return;
  return side($near_end) if $uplink_pid;
  POSIX::dup2(fileno $far_end, 3);
  exec @ARGV, $settings{slirp} || opens_loopback() ? () : '--no-map-gw' or die "$ARGV[0]: $!\n";
}

sub end_uplink {
  kill 'KILL', $uplink_pid;
  waitpid $uplink_pid, 0;
  syswrite STDERR, "gilt: the guest's uplink has ended, and starts again when it is needed\n" if !$logged{uplink}++;
  ($uplink, $uplink_pid) = ();
}
