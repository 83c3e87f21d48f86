# The gateway's requests that xdotool gets wrong. Arguments: "type TEXT" or "geometry WINDOW".
# It runs with x11-connection.pl in front of it.
use strict;

use constant { KEY_PRESS => 2, KEY_RELEASE => 3, CLIENT_MESSAGE => 33, SHIFT => 0xffe1, CAPS_LOCK => 0xffe5 };

our ($root, $first_key, $last_key, @events);
my ($display) = ($ENV{DISPLAY} // '') =~ /:(\d+)/;
connect_to_display($display) or die "No X server answers: $!\n";
my $xtest;

my ($verb, $argument) = @ARGV;
$verb eq 'type' ? type_text($argument) : geometry($argument);

# Where the window's frame is, which is what moving it sets, and the size of its inside, which is what resizing sets.
sub geometry {
  my ($window) = @_;
  my ($width, $height) = unpack 'x16 v v', ask(14, 0, pack 'V', $window) || die "Window not found: $window\n";
  my ($left, $top) = unpack 'x12 s< s<', ask(40, 0, pack 'V V x4', $window, $root);
  my @frame = property($window, atom('_NET_FRAME_EXTENTS'));
  print join(' ', $left - $frame[0], $top - $frame[2], $width, $height), "\n";
}

# A character that the layout lacks gets a spare key for a while. A program looks a key up when it gets round to it,
# so the key must keep its meaning until then. xdotool takes it back at once, and a busy program reads another letter.
sub type_text {
  my ($text) = @_;
  utf8::decode($text);
  $text =~ s/\r\n?/\n/g;
  $xtest = unpack 'x9 C', ask(98, 0, pack 'v x2 a* x!4', 5, 'XTEST');
  my $mapping = ask(101, 0, pack 'C C x2', $first_key, $last_key - $first_key + 1);
  my $columns = unpack 'x C', $mapping;
  my (%plain, %shifted, @spare);
  for my $code (reverse $first_key .. $last_key) {
    my ($lower, $upper, @others) = unpack "V$columns", substr $mapping, 32 + 4 * $columns * ($code - $first_key);
    # A killed run leaves keys that have one character on both levels.
    my $is_left_over = $lower == $upper && ($lower > 0xa0 && $lower <= 0xff || $lower >> 24 == 1);
    # Programs ignore the code 8.
    if ($is_left_over || !grep $_, $lower, $upper, @others) { push @spare, $code if $code > 8 }
    else { ($plain{$lower}, $shifted{$upper}) = ($code, $code) }
  }
  my $has_caps_lock = 2 & unpack 'x24 v', ask(38, 0, pack 'V', $root);
  tap($plain{ +CAPS_LOCK }) if $has_caps_lock;

  my %named = ("\n" => 0xff0d, "\t" => 0xff09, "\b" => 0xff08);
  my @keysyms = map { $named{$_} || (ord > 0xff ? 0x1000000 + ord : ord) } split //, $text;
  while (@keysyms) {
    my (@batch, %lent);
    my @free = @spare;
    while (my $keysym = $keysyms[0]) {
      if (!$plain{$keysym} && !$shifted{$keysym} && !$lent{$keysym}) {
        @spare or die "The keyboard has no spare key for the characters that its layout lacks.\n";
        last if !@free;
        assign($lent{$keysym} = shift @free, $keysym);
      }
      push @batch, shift @keysyms;
    }
    for my $keysym (@batch) {
      my $code = $plain{$keysym} || $lent{$keysym};
      $code ? tap($code) : tap($plain{ +SHIFT }, $shifted{$keysym});
    }
    wait_for_program() if %lent;
    assign($_, 0) for values %lent;
  }
  tap($plain{ +CAPS_LOCK }) if $has_caps_lock;
  # A reply shows that the server has taken all that came before.
  atom('PRIMARY');
}

sub assign { send_request(100, 1, pack 'C C x2 V V', $_[0], 2, $_[1], $_[1]) }

sub tap {
  send_request($xtest, 2, pack 'C C x30', KEY_PRESS, $_) for @_;
  send_request($xtest, 2, pack 'C C x30', KEY_RELEASE, $_) for reverse @_;
}

# The answer to a window manager's ping comes after the program has read all keys before it.
sub wait_for_program {
  my ($protocols, $ping) = map { atom($_) } qw(WM_PROTOCOLS _NET_WM_PING);
  my ($window) = property($root, atom('_NET_ACTIVE_WINDOW'));
  my $answers_pings = sub { $window && grep { $_ == $ping } property($window, $protocols) };
  return select undef, undef, undef, 1 if !$answers_pings->();
  my ($event_mask, $substructure_notify) = (0x800, 0x80000);
  send_request(2, 0, pack 'V3', $root, $event_mask, $substructure_notify);
  my $data = pack 'V3', $ping, 1 + int rand 1e6, $window;
  send_request(25, 0, pack 'V V C C x2 V V a20', $window, 0, CLIENT_MESSAGE, 32, $window, $protocols, $data);
  my $deadline = time + 30;
  while (time < $deadline && $answers_pings->()) {
    return if grep { substr($_, 12, 12) eq $data } splice @events;
    select undef, undef, undef, 0.01;
  }
}
