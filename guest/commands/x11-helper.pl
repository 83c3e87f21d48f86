# Serves the host's requests for an X desktop: one to a line of standard input, or one in the arguments. Each gets a
# line, "ok" with its result or "error" with the reason. Its input goes through XTEST, so it keeps its order, and a key
# stays down when this program ends. It runs with x11-connection.pl, x11-keyboard.pl and activity.pl in front of it.
use strict;

use constant { BUTTON_PRESS => 4, BUTTON_RELEASE => 5, MOTION => 6, IDLE_SECONDS => 900 };

our ($x, $root, @events);
connect_to_display($ENV{DISPLAY} =~ /:(\d+)/) or die "No X server answers: $!\n";
open_input();

my %keyboard = (press => \&press_chord, type => \&type_symbols, down => \&chord_down, up => \&chord_up, 'character-down' => \&character_down, 'character-up' => \&character_up);
my %input = (
  move => sub { fake(MOTION, 0, @_) },
  button => sub { fake($_[1] ? BUTTON_PRESS : BUTTON_RELEASE, $_[0]) },
  map { my $verb = $keyboard{$_}; ($_ => sub { read_keyboard(); $verb->(symbols(@_)) }) } keys %keyboard,
);
my %questions = (activity => \&activity, outlook => \&outlook, pointer => sub { unpack 'x16 s< s<', ask(38, 0, pack 'V', $root) });

serve(map { split } @ARGV), exit if @ARGV;
$0 = 'gilt-input';
syswrite STDOUT, "ok\n";
my $pending = '';
while (1) {
  my $readers = '';
  vec($readers, $_, 1) = 1 for 0, fileno $x;
  select $readers, undef, undef, IDLE_SECONDS or last;
  # With the X server this ends too, and the host starts another.
  take(32) if vec $readers, fileno $x, 1;
  next if !vec $readers, 0, 1;
  sysread STDIN, $pending, 65_536, length $pending or last;
  while ($pending =~ s/^(.*)\n//) {
    my @request = split ' ', $1;
    syswrite STDOUT, eval { join(' ', 'ok', serve(@request)) . "\n" } // "error $@";
  }
}

sub symbols { map { [map { hex } split m{/}] } @_ }

sub serve {
  my ($verb, @arguments) = @_;
  @events = ();
  return $questions{$verb}->(@arguments) if $questions{$verb};
  $input{$verb}->(@arguments);
  # A reply shows that the server has taken all that came before.
  ask(43, 0, '');
  return;
}
