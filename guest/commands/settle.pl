# Waits for a quiet second, for at most half a minute. Work still under way at the save is redone in every overlay.
sub ticks {
  open my $stat, '<', '/proc/stat' or die "/proc/stat: $!";
  my (undef, $user, $nice, $system) = split ' ', <$stat>;
  return $user + $nice + $system;
}
for (1 .. 30) {
  my $before = ticks();
  sleep 1;
  last if ticks() - $before <= 5;
}
exec 'sync';
