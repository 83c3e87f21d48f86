# A connection to an X server, with the few requests that gilt's scripts share. It needs only perl-base.
use strict;
use Socket;

our ($x, $root, $first_id, @events);
my $sequence;

# Returns whether a server listens for that display's number.
sub connect_to_display {
  socket $x, AF_UNIX, SOCK_STREAM, 0;
  connect $x, pack_sockaddr_un("/tmp/.X11-unix/X$_[0]") or return;
  my @login = login();
  syswrite $x, pack 'a x v4 x2 (a* x!4)2', 'l', 11, 0, map({ length } @login), @login;
  my ($accepted, $words) = unpack 'C x5 v', take(8);
  my $setup = take($words * 4);
  $accepted == 1 or die "The X server refused the connection.\n";
  ($first_id, my ($vendor_length, $formats)) = unpack 'x4 V x8 v x3 C', $setup;
  $root = unpack 'V', substr $setup, 32 + (($vendor_length + 3) & ~3) + 8 * $formats;
  return 1;
}

# A display manager's server may want the cookie of the user's session.
sub login {
  open my $file, '<', $ENV{XAUTHORITY} // "$ENV{HOME}/.Xauthority" or return ('', '');
  read $file, my $entries, 65_536;
  return $entries =~ /(MIT-MAGIC-COOKIE-1)\0\x10(.{16})/s ? ($1, $2) : ('', '');
}

sub atom { unpack 'x8 V', ask(16, 0, pack 'v x2 a* x!4', length $_[0], $_[0]) }

sub property { unpack 'x32 V*', ask(20, 0, pack 'V5', @_, 0, 0, 1024) || "\0" x 32 }

sub send_request {
  my ($opcode, $detail, $body) = @_;
  syswrite $x, pack('C C v', $opcode, $detail, 1 + length($body) / 4) . $body;
  return ++$sequence & 0xffff;
}

# The reply, or nothing after an error.
sub ask {
  my $asked = send_request(@_);
  while (1) {
    my $head = take(32);
    my ($kind, $number, $length) = unpack 'C x v V', $head;
    return $head . take(4 * $length) if $kind == 1;
    return '' if $kind == 0 && $number == $asked;
    push @events, $head;
  }
}

sub take {
  my ($length, $data) = (@_, '');
  sysread $x, $data, $length - length $data, length $data or die "The X server went away.\n" while length $data < $length;
  return $data;
}

1;
