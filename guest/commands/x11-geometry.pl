# Prints where a window's frame is, which is what moving it sets, and the size of its inside, which is what resizing
# sets. xdotool gets the first wrong. It runs with x11-connection.pl in front of it.
use strict;

our $root;
connect_to_display($ENV{DISPLAY} =~ /:(\d+)/) or die "No X server answers: $!\n";
my ($window) = @ARGV;
my ($width, $height) = unpack 'x16 v v', ask(14, 0, pack 'V', $window) || die "Window not found: $window\n";
my ($left, $top) = unpack 'x12 s< s<', ask(40, 0, pack 'V V x4', $window, $root);
my @frame = property($window, atom('_NET_FRAME_EXTENTS'));
print join(' ', $left - $frame[0], $top - $frame[2], $width, $height), "\n";
