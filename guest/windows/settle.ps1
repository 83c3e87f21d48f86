# Waits for the programs that a logon starts, which every overlay would otherwise finish starting for itself.
$powershell = [Diagnostics.Process]::GetCurrentProcess().ProcessName

function Get-BusySeconds {
  $sum = 0
  foreach ($process in [Diagnostics.Process]::GetProcesses()) {
    # Neither the idle process nor the runner counts.
    if ($process.Id -and $process.ProcessName -ne $powershell) { $sum += $process.TotalProcessorTime.TotalSeconds }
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
