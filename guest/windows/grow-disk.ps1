Update-HostStorageCache
$largest = (Get-PartitionSupportedSize -DriveLetter C).SizeMax
if ($largest - (Get-Partition -DriveLetter C).Size -lt 1MB) { throw 'Drive C cannot grow, since another partition lies behind it' }
Resize-Partition -DriveLetter C -Size $largest
