# Decides where a guest may connect. filter.pl loads it. Addresses are numbers.
use strict;
use POSIX ();
use Socket;

use constant { LOCALHOST => 0x7f000001, DNS => 53, NAME_SECONDS => 5, MAX_REMEMBERED => 10_000 };

# The host's loopback, and where clouds serve a machine's credentials. Only a target inside one of these opens it.
my @guarded = map { range($_) } qw(0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 192.0.0.0/24 168.63.129.16 100.100.100.200);
my @private = map { range($_) } qw(10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 224.0.0.0/3);

my (@ranges, @names, %own, $own_since, %resolvers, $resolvers_since);

sub allow_targets {
  for (@_) {
    my ($host, $port) = split /:/;
    if ($host =~ m{^[\d./]+$}) { push @ranges, { %{ range($host) }, port => $port } }
    else { push @names, { name => $host, port => $port, addresses => {} } }
  }
}

sub opens_loopback { grep { opens($_, LOCALHOST) } @ranges }

# $port is undefined for a packet that has none.
sub is_allowed {
  my ($address, $port) = @_;
  my $has_port = sub { !$_[0]{port} || $_[0]{port} == ($port // 0) };
  return 1 if grep { $has_port->($_) && opens($_, $address) } @ranges;
  # DHCP hands these to the guest.
  return 1 if ($port // 0) == DNS && $address != LOCALHOST && is_resolver($address);
  return 0 if grep { holds($_, $address) } @guarded;
  return 1 if !grep({ holds($_, $address) } @private) && !is_own($address);
  return scalar grep { $has_port->($_) && resolves_to($_, $address) } @names;
}

sub opens {
  my ($target, $address) = @_;
  return holds($target, $address) && !grep { holds($_, $address) && $target->{bits} < $_->{bits} } @guarded;
}

sub range {
  my ($address, $bits) = split m{/}, $_[0];
  return { start => unpack('N', inet_aton($address)), bits => $bits // 32 };
}

sub holds {
  my ($range, $address) = @_;
  return ($range->{start} ^ $address) >> 32 - $range->{bits} == 0;
}

# An address that the name once had stays open, or a change in DNS would cut a connection.
sub resolves_to {
  my ($target, $address) = @_;
  if (!$target->{addresses}{$address} && time - ($target->{asked} // 0) >= NAME_SECONDS) {
    my (undef, undef, undef, undef, @found) = gethostbyname $target->{name};
    $target->{addresses}{ unpack 'N', $_ } = 1 for @found;
    $target->{asked} = time;
  }
  return $target->{addresses}{$address};
}

# The kernel is asked each second, since a host's addresses change. Connecting a UDP socket sends nothing.
sub is_own {
  my ($address) = @_;
  if (time != $own_since || keys %own > MAX_REMEMBERED) { %own = (); $own_since = time }
  return $own{$address} //= do {
    socket my $probe, AF_INET, SOCK_DGRAM, 0 or return 1;
    my $packed = pack 'N', $address;
    my $is_bound = bind($probe, pack_sockaddr_in(0, $packed)) && connect($probe, pack_sockaddr_in(9, $packed));
    # Any other failure, such as a lack of free ports, says nothing about the address.
    $is_bound || !grep($! == $_, POSIX::EADDRNOTAVAIL, POSIX::ENETUNREACH, POSIX::EINVAL) ? 1 : 0;
  };
}

sub is_resolver {
  if (time != $resolvers_since && open my $file, '<', '/etc/resolv.conf') {
    %resolvers = map { /^\s*nameserver\s+(?!127\.)(\d+(?:\.\d+){3})\s/ ? (unpack('N', inet_aton($1)), 1) : () } <$file>;
    $resolvers_since = time;
  }
  return $resolvers{ $_[0] };
}

1;
