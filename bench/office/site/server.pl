# Serves this folder on the guest's loopback. A query of "delay=MILLISECONDS" makes an answer late.
use strict;
use IO::Socket::INET;

my $server = IO::Socket::INET->new(LocalAddr => '127.0.0.1:8080', Listen => 20, ReuseAddr => 1) or die $!;
$SIG{CHLD} = 'IGNORE';
while (1) {
  my $client = $server->accept or next;
  next if fork;
  my ($name, $query) = <$client> =~ m{^GET /([\w.]*)(\S*)} or exit;
  1 while <$client> =~ /\S/;
  select undef, undef, undef, $1 / 1000 if $query =~ /delay=(\d+)/;
  open my $file, '<', $name || 'index.html' or exit;
  print $client "HTTP/1.0 200 OK\r\nContent-Type: text/", $name =~ /css$/ ? 'css' : 'html; charset=utf-8', "\r\n\r\n", <$file>;
  exit;
}
