# Presses keys by their symbols, whatever the layout, its active group and the lock keys are. A symbol is a list of
# X11's numbers for one character or key, of which the last is put on a spare key if the layout has none of them.
# It runs with x11-connection.pl in front of it.
use strict;

use constant { KEY_PRESS => 2, KEY_RELEASE => 3, CLIENT_MESSAGE => 33, CORE_KEYBOARD => 0x100, NO_KEY => 8 };
use constant { SHIFT => 1, CAPS_LOCK => 2, NUM_LOCK => 16, LEVEL_3 => 128, LAST_TYPING_KEY => 65, LAST_PC_KEY => 96 };

our ($root, @events);
my ($xtest, $xkb, $raw_map, @types, %keys, %codes_of, %modifiers_of, %key_for_modifier, %found, %lent, $locks, $group);

sub open_input {
  ($xtest, $xkb) = map { unpack('x9 C', ask(98, 0, pack 'v x2 a* x!4', length, $_)) or die "The X server lacks $_.\n" } qw(XTEST XKEYBOARD);
  ask($xkb, 0, pack 'v v', 1, 0);
}

sub fake { send_request($xtest, 2, pack 'C C x6 V x8 s< s< x8', $_[0], $_[1], $root, $_[2], $_[3]) }

# The server ignores a press of a key that it still takes to be down on this device.
sub press_keys { fake(KEY_RELEASE, $_), fake(KEY_PRESS, $_) for @_ }

sub release_keys { fake(KEY_RELEASE, $_) for reverse @_ }

sub keys_down {
  my $bits = substr ask(44, 0, ''), 8;
  return grep { vec $bits, $_, 1 } 0 .. 255;
}

# Also those that another device holds, as in a snapshot that was taken meanwhile.
sub force_up {
  my %wanted = map { $_ => 1 } @_ or return;
  release_keys(@_);
  fake(KEY_PRESS, $_), fake(KEY_RELEASE, $_) for grep { $wanted{$_} } keys_down();
}

sub read_keyboard {
  # Each device has a layout of its own, and the server shows that of the one that was used last.
  fake(KEY_RELEASE, NO_KEY);
  ($locks, $group) = unpack 'x11 C C', ask($xkb, 4, pack 'v x2', CORE_KEYBOARD);
  read_map();
}

sub read_map {
  my $types_symbols_and_modifiers = 7;
  my $map = substr ask($xkb, 8, pack 'v v x20', CORE_KEYBOARD, $types_symbols_and_modifiers), 8;
  parse_map($raw_map = $map) if $map ne $raw_map;
}

# As XkbGetMap's reply has it.
sub parse_map {
  my ($map) = @_;
  my ($type_count, $first_code, $key_count, $modifier_count) = unpack 'x7 C x C x2 C x12 C', $map;
  (@types, %keys, %codes_of, %found) = ();
  my $at = 32;
  for (1 .. $type_count) {
    my ($mask, $entries, $preserves) = unpack "x$at C x4 C C", $map;
    my %levels = map { my ($is_active, @level) = unpack 'C3'; $is_active ? @level : () } unpack "x$at x8 (a8)$entries", $map;
    push @types, { mask => $mask, levels => \%levels };
    $at += 8 + $entries * ($preserves ? 12 : 8);
  }
  for my $code ($first_code .. $first_code + $key_count - 1) {
    my ($type_list, $groups, $width, @symbols) = unpack "x$at a4 C C v/V", $map;
    set_key($code, $type_list, $groups & 15, $width, @symbols);
    $at += 8 + 4 * @symbols;
  }
  %modifiers_of = unpack "x$at (C C)$modifier_count", $map;
  %key_for_modifier = (SHIFT, $codes_of{0xffe1}[0], LEVEL_3, (grep { $modifiers_of{$_} == LEVEL_3 } @{ $codes_of{0xfe03} })[0] // 0);
}

sub set_key {
  my ($code, $type_list, $groups, $width, @symbols) = @_;
  $keys{$code} = { types => $type_list, groups => $groups, width => $width, symbols => \@symbols };
  push @{ $codes_of{$_} }, $code for grep { $_ } @symbols;
}

sub symbol_at {
  my ($key, $in_group, $modifiers) = ($keys{ $_[0] }, @_[1, 2]);
  $in_group %= $key->{groups};
  my $type = $types[vec $key->{types}, $in_group, 8];
  return $key->{symbols}[$in_group * $key->{width} + $type->{levels}{ $modifiers & $type->{mask} }];
}

# A key's code, its group, the modifier keys to hold, and whether Num Lock must change. Caps Lock is taken to be off.
sub find_key {
  my ($symbol) = @_;
  return $found{"@$symbol $group $locks"} ||= search_key($symbol);
}

sub search_key {
  my %wanted = map { $_ => 1 } @{ $_[0] };
  my @codes = sort { $a <=> $b } map { @{ $codes_of{$_} || [] } } keys %wanted;
  for my $in_group ($group, 0 .. 3) {
    for my $choice ([grep { $_ <= LAST_TYPING_KEY } @codes], \@codes) {
      for my $extra (0, NUM_LOCK, SHIFT, $key_for_modifier{ +LEVEL_3 } ? (LEVEL_3, LEVEL_3 | SHIFT) : ()) {
        my ($code) = grep { $wanted{ symbol_at($_, $in_group, $locks & NUM_LOCK ^ $extra) } } @$choice or next;
        my @with = map { $key_for_modifier{$_} } grep { $extra & $_ } LEVEL_3, SHIFT;
        return { code => $code, group => $in_group, with => \@with, flips => $extra & NUM_LOCK };
      }
    }
  }
  return;
}

# A program looks a key up when it gets round to it, so a spare key keeps its symbol until none is left.
sub obtain_key {
  my ($symbol) = @_;
  return find_key($symbol) // do {
    my $spare = spare_key() // do { free_spare_keys(); spare_key() } // die "The keyboard has no spare key for what its layout lacks.\n";
    assign($spare, $symbol->[-1]);
    find_key($symbol);
  };
}

sub spare_key { (grep { $keys{$_} && !grep { $_ } @{ $keys{$_}{symbols} } } NO_KEY + 1 .. 255)[0] }

# Those of an earlier run are known by having one character on both levels.
sub free_spare_keys {
  wait_for_program();
  read_map();
  for my $code (grep { $keys{$_} && ($_ > LAST_PC_KEY || $lent{$_}) } 0 .. 255) {
    my ($lower, $upper) = @{ $keys{$code}{symbols} };
    assign($code, 0) if $lower && $lower == $upper && ($lower == $lent{$code} || $lower < 0xfd00 || $lower >> 24 == 1);
  }
  read_map();
}

sub assign {
  my ($code, $number) = @_;
  send_request(100, 1, pack 'C C x2 V V', $code, 2, $number, $number);
  set_key($code, "\0" x 4, 1, 1, $number);
  ($lent{$code}, $raw_map) = ($number, '');
}

sub set_locks { send_request($xkb, 5, pack 'v C4 x6', CORE_KEYBOARD, CAPS_LOCK | NUM_LOCK, $_[0] & (CAPS_LOCK | NUM_LOCK), 1, $_[1]) }

# Presses the key and the modifiers that it needs, but for those in $down. Returns what undoes that.
sub hold {
  my ($key, $down, $ignores_caps) = @_;
  my @codes = ((grep { my $bit = $modifiers_of{$_}; !grep { $modifiers_of{$_} & $bit } @$down } @{ $key->{with} }), $key->{code});
  my $wanted = ($locks ^ $key->{flips}) & ~($ignores_caps || @{ $key->{with} } ? CAPS_LOCK : 0);
  my $changes_locks = $wanted != $locks || $key->{group} != $group;
  set_locks($wanted, $key->{group}) if $changes_locks;
  press_keys(@codes);
  return { codes => \@codes, changes_locks => $changes_locks };
}

sub let_go {
  for (reverse @_) {
    release_keys(@{ $_->{codes} });
    set_locks($locks, $group) if $_->{changes_locks};
  }
}

sub hold_all {
  my @wanted = map { obtain_key($_) } @_;
  my @down = keys_down();
  return map { my $held = hold($_, \@down); push @down, @{ $held->{codes} }; $held } @wanted;
}

# Held modifiers and lock keys have their effect on these three.
sub press_chord {
  my %was_down = map { $_ => 1 } grep { $modifiers_of{$_} } keys_down();
  let_go(hold_all(grep { my $key = find_key($_); !$key || !$was_down{ $key->{code} } } @_));
}

sub chord_down { set_locks($locks, $group) if grep { $_->{changes_locks} } hold_all(@_) }

sub chord_up { force_up(map { @{ $_->{with} }, $_->{code} } map { find_key($_) // () } @_) }

sub held_modifiers { grep { $modifiers_of{$_} & ~(CAPS_LOCK | NUM_LOCK) } keys_down() }

# They have none on this.
sub type_symbols {
  force_up(my @held = held_modifiers());
  my $is_typed = eval { let_go(hold(obtain_key($_), [], 1)) for @_; 1 };
  press_keys(@held);
  $is_typed or die $@;
}

# A character from a person's keyboard, on which that keyboard's Shift, AltGr and Caps Lock have had their effect.
sub character_down {
  my ($symbol) = @_;
  my ($key, $modifiers) = (obtain_key($symbol), unpack 'x8 C', ask($xkb, 4, pack 'v x2', CORE_KEYBOARD));
  my $is_shortcut = $modifiers & ~(SHIFT | CAPS_LOCK | NUM_LOCK | LEVEL_3);
  return press_keys($key->{code}) if grep { $_ == symbol_at($key->{code}, $group, $modifiers) } @$symbol and !($modifiers & CAPS_LOCK);
  $is_shortcut ? let_go(hold({ %$key, $modifiers & CAPS_LOCK ? (with => []) : () }, [keys_down()])) : type_symbols($symbol);
}

# Shift may have gone up first, so it is any key that has the character.
sub character_up { release_keys(map { @{ $codes_of{$_} || [] } } @{ $_[0] }) }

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
  select undef, undef, undef, 0.01 while time < $deadline && $answers_pings->() && !grep { substr($_, 12, 12) eq $data } splice @events;
  send_request(2, 0, pack 'V3', $root, $event_mask, 0);
}
