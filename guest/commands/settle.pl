# Waits for a quiet second, for at most half a minute. Work still under way at the save is redone in every overlay.

# The kernel would keep moving pages into huge ones, and each overlay and snapshot would then hold its own copy of them.
my %settings = ('/sys/kernel/mm/transparent_hugepage/enabled' => 'madvise', '/proc/sys/vm/compaction_proactiveness' => 0);
for my $path (keys %settings) {
  open my $file, '>', $path or next;
  print $file $settings{$path};
}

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
