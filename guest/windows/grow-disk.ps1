Update-HostStorageCache
$system = Get-Partition -DriveLetter C
# From 24H2 on, setup puts one at the end of the disk whatever the answer file says.
$recovery = Get-Partition -DiskNumber $system.DiskNumber | Where-Object { $_.Type -eq 'Recovery' -and $_.Offset -gt $system.Offset }
if ($recovery) {
  reagentc.exe /disable
  # It fails when recovery is off already.
  $global:LASTEXITCODE = 0
  $recovery | Remove-Partition -Confirm:$false
}
$largest = (Get-PartitionSupportedSize -DriveLetter C).SizeMax
if ($largest - $system.Size -lt 1MB) { throw 'Drive C cannot grow, since another partition lies behind it' }
Resize-Partition -DriveLetter C -Size $largest
