# Tells which processes of the guest are at work or about to be, so that the host can tell a slow program from an idle one.
use strict;

use constant { RECENT_MS => 2000, START_MICROSECONDS => 5000, MONOTONIC => 1 };
# Toolkits put work off by up to 300 ms, and a caret blinks every 400 or more. Other threads only draw animations.
use constant { MAIN_TIMER_MS => 350, OTHER_TIMER_MS => 130 };

my (%used, %kind_of, %busy_at, $last_pid, $last_packets);
my $is_arm = unpack('x18 v', slurp('/proc/self/exe')) == 183;
my $clock_gettime = $is_arm ? 113 : 228;
# The system calls that sleep, with the form of the timeout and which argument it is.
my %sleeps = $is_arm
  ? (73 => ['span', 2], 72 => ['span', 4], 22 => ['ms', 3], 441 => ['span', 3], 115 => ['span', 2], 98 => ['futex', 3])
  : (271 => ['span', 2], 270 => ['span', 4], 281 => ['ms', 3], 441 => ['span', 3], 230 => ['span', 2], 202 => ['futex', 3], 7 => ['ms', 2], 232 => ['ms', 3]);

sub slurp {
  open my $file, '<', $_[0] or return '';
  sysread $file, my $text, 4096;
  return $text;
}

sub milliseconds { my ($seconds, $nanoseconds) = unpack 'q q', $_[0]; $seconds * 1e3 + $nanoseconds / 1e6 }

sub clock {
  my $time = "\0" x 16;
  return syscall($clock_gettime, $_[0], $time) ? undef : milliseconds($time);
}

# The kernel's threads and gilt's own programs work because the host is asking.
sub kind_of {
  my $command = slurp("/proc/$_[0]/cmdline");
  return '' if $command eq '' || $command =~ m{/usr/lib/gilt/(agent|pod/)|^gilt-input|^perl\0-e\0# Joins standard input};
  return $command =~ m{^(\S*/)?X\w*\0} ? 'display' : 'program';
}

# PID:MICROSECONDS of processor time since the last look. Process 0 stands for those that came and went.
sub activity {
  my ($now, $is_first, %total, @report) = (clock(MONOTONIC), !%used);
  opendir my $processes, '/proc' or die "/proc: $!\n";
  for my $pid (grep { $_ > 0 && ($kind_of{$_} //= kind_of($_)) } readdir $processes) {
    # Each process has a clock, whose number is made from its id. Reading it is far cheaper than reading a file.
    my $used = int 1000 * (($total{$pid} = clock((-$pid - 1) * 8 + 2)) - $used{$pid});
    next if $used <= 0 || $is_first;
    push @report, "$pid:$used";
    $busy_at{$pid} = $now;
  }
  my ($newest) = slurp('/proc/loadavg') =~ /(\d+)$/;
  if ($newest != $last_pid) {
    push @report, '0:' . START_MICROSECONDS;
    delete $kind_of{$_}, delete $busy_at{$_} for grep { !$total{$_} && !-d "/proc/$_" } keys %kind_of;
  }
  my $packets = join ' ', slurp('/proc/net/snmp') =~ /^Tcp:(?: \S+){9} (\d+ \d+)/m;
  push @report, 'network:0' if $packets ne $last_packets;
  ($last_pid, $last_packets, %used) = ($newest, $packets, %total);
  return $is_first ? () : @report;
}

# Leaves out the processes in its arguments. "running": one wants a processor, which a busy host may not have given it for
# a while, or waits for a disk. Else the longest of the short timers that are set, or 0, and then the processes whose
# timers the kernel does not show.
sub outlook {
  my ($now, %ignored) = (clock(MONOTONIC), map { $_ => 1 } @_);
  my ($longest, %hidden);
  for my $pid (grep { !$ignored{$_} } keys %used) {
    my $asleep_for = $now - ($busy_at{$pid} // -RECENT_MS);
    my $is_recent = $asleep_for < RECENT_MS && opendir my $threads, "/proc/$pid/task";
    for my $thread ($is_recent ? grep { $_ > 0 } readdir $threads : $pid) {
      return 'running' if slurp("/proc/$pid/task/$thread/stat") =~ /.*\) (.)/s && $1 =~ /[RD]/;
      next if $asleep_for > MAIN_TIMER_MS || $kind_of{$pid} ne 'program' || $hidden{$pid};
      my $call = slurp("/proc/$pid/task/$thread/syscall") or $hidden{$pid} = -O "/proc/$pid";
      my ($timeout, $is_rest) = timeout_of($pid, $call, $now) or next;
      $longest = $timeout if $timeout > $longest && $timeout + $is_rest * $asleep_for <= ($thread == $pid ? MAIN_TIMER_MS : OTHER_TIMER_MS);
    }
  }
  return $longest + 0, grep { $hidden{$_} } keys %hidden;
}

# The timeout that a call was made with, or what is left of it and 1.
sub timeout_of {
  my ($pid, $call, $now) = @_;
  my ($number, @arguments) = split ' ', $call;
  my ($form, $index) = @{ $sleeps{$number} || return };
  my $value = hex $arguments[$index];
  return $value & 0x80000000 ? () : $value if $form eq 'ms';
  $value && open my $memory, '<', "/proc/$pid/mem" or return;
  sysseek($memory, $value, 0) && sysread $memory, my $time, 16 or return;
  my $wait_bitset = 9;
  return $form eq 'futex' && (hex($arguments[1]) & 127) == $wait_bitset ? (milliseconds($time) - $now, 1) : milliseconds($time);
}
