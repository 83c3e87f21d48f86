# Prints the clipboard's text, or with the argument "set" makes standard input that text. xclip hangs on texts of some
# sizes, and on an owner that does not answer. It runs with x11-connection.pl in front of it.
use strict;

use constant { PROPERTY_NOTIFY => 28, SELECTION_CLEAR => 29, SELECTION_REQUEST => 30, SELECTION_NOTIFY => 31 };
use constant { ATOM => 4, STRING => 31, PIECE_BYTES => 200_000, PATIENCE_SECONDS => 5 };

our ($root, $first_id, @events);
connect_to_display($ENV{DISPLAY} =~ /:(\d+)/) or die "No X server answers: $!\n";
my ($clipboard, $utf8, $targets, $in_parts) = map { atom($_) } qw(CLIPBOARD UTF8_STRING TARGETS INCR);
my ($window, $input_only, $event_mask, $property_change) = ($first_id, 2, 0x800, 0x400000);
send_request(1, 0, pack 'V V v6 V3', $window, $root, 0, 0, 1, 1, 0, $input_only, 0, $event_mask, $property_change);
$ARGV[0] eq 'set' ? own(do { local $/; scalar <STDIN> }) : print_as($utf8) || print_as(STRING);

sub next_event {
  my $event;
  $event = shift @events // take(32) until $event && grep { $_ == (ord($event) & 127) } @_;
  return $event;
}

# Returns whether the owner has a text of that type.
sub print_as {
  my ($type) = @_;
  local $SIG{ALRM} = sub { die "The program that owns the clipboard does not answer.\n" };
  alarm PATIENCE_SECONDS;
  send_request(24, 0, pack 'V5', $window, $clipboard, $type, $clipboard, 0);
  unpack 'x20 V', next_event(SELECTION_NOTIFY) or return;
  my ($kind, $text) = take_property();
  my $has_parts = $kind == $in_parts;
  while (1) {
    if ($has_parts) {
      alarm PATIENCE_SECONDS;
      1 while unpack 'x16 C', next_event(PROPERTY_NOTIFY);
      ($kind, $text) = take_property();
      redo if !$kind;
    }
    alarm 0;
    utf8::encode($text) if $kind == STRING;
    print $text;
    return 1 if !$has_parts || $text eq '';
  }
}

# Deleting it asks the owner for the next part.
sub take_property {
  my $reply = ask(20, 1, pack 'V5', $window, $clipboard, 0, 0, 1 << 28);
  my ($kind, $length) = unpack 'x8 V x4 V', $reply;
  return ($kind, substr $reply, 32, $length);
}

sub own {
  my ($text) = @_;
  send_request(22, 0, pack 'V3', $window, $clipboard, 0);
  unpack('x8 V', ask(23, 0, pack 'V', $clipboard)) == $window or die "Another program has taken the clipboard.\n";
  exit if fork // die "fork: $!\n";
  require POSIX;
  POSIX::setsid();
  open $_, '+>', '/dev/null' for \*STDIN, \*STDOUT, \*STDERR;
  $0 = 'gilt-clipboard';
  utf8::decode(my $latin1 = $text);
  $latin1 =~ s/[^\0-\xff]/?/g;
  utf8::downgrade($latin1);
  my %offers = ((map { (atom($_), $text) } 'UTF8_STRING', 'text/plain;charset=utf-8'), STRING, $latin1);
  while ((ord(my $event = next_event(SELECTION_REQUEST, SELECTION_CLEAR)) & 127) == SELECTION_REQUEST) {
    my ($time, $asker, $type, $property) = unpack 'x4 V x4 V x4 V V', $event;
    $property ||= $type;
    if ($type == $targets) { put_property($asker, $property, ATOM, 32, pack 'V*', $targets, keys %offers) }
    elsif (exists $offers{$type}) { put_property($asker, $property, $type, 8, $offers{$type}) }
    else { $property = 0 }
    send_request(25, 0, pack 'V V C x3 V5 x8', $asker, 0, SELECTION_NOTIFY, $time, $asker, $clipboard, $type, $property);
  }
}

# A request is limited in length, and a property is not.
sub put_property {
  my ($asker, $property, $type, $bits, $data) = @_;
  my ($replace, $append) = (0, 2);
  for (my $at = 0; !$at || $at < length $data; $at += PIECE_BYTES) {
    my $piece = substr $data, $at, PIECE_BYTES;
    send_request(18, $at ? $append : $replace, pack 'V3 C x3 V a* x!4', $asker, $property, $type, $bits, length($piece) * 8 / $bits, $piece);
  }
}
