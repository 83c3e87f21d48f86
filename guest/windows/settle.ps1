# Waits for the programs that a logon starts, which every overlay would otherwise finish starting for itself.
function Get-BusySeconds {
  $sum = 0
  foreach ($process in [Diagnostics.Process]::GetProcesses()) {
    if ($process.Id -notin 0, $PID) { $sum += $process.TotalProcessorTime.TotalSeconds }
  }
  $sum
}

$before = Get-BusySeconds
foreach ($round in 1..24) {
  Start-Sleep 5
  $now = Get-BusySeconds
  if ([Math]::Abs($now - $before) -lt 1) { break }
  $before = $now
}
