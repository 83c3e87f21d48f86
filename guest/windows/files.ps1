# Files in a Windows guest. Arguments: a verb, a path, and for `read` an offset and a length, which may be empty.
$verb, $given, $offset, $length = $args
$path = [IO.Path]::GetFullPath([IO.Path]::Combine($HOME, ($given -replace '^~(?=[\\/]|$)', '.')))
$utf8 = [Text.UTF8Encoding]::new($false)
$in = [Console]::OpenStandardInput()
$out = [IO.BufferedStream]::new([Console]::OpenStandardOutput(), 64KB)
$buffer = [byte[]]::new(64KB)

function Write-Text([string] $text) {
  $bytes = $utf8.GetBytes($text)
  $out.Write($bytes, 0, $bytes.Length)
}

# Returns how many bytes the source fell short by.
function Copy-Bytes($from, $to, [long] $left) {
  while ($left -gt 0 -and ($count = $from.Read($buffer, 0, [Math]::Min($left, [long] $buffer.Length)))) {
    $to.Write($buffer, 0, $count)
    $left -= $count
  }
  $left
}

function Open-Shared([string] $file) { [IO.File]::Open($file, 'Open', 'Read', 'ReadWrite, Delete') }

# Each is the length of its path in 4 bytes, its size in 8 (-1 for a folder), its path and its content. 0 ends them.
function Receive-Files {
  $reader = [IO.BinaryReader]::new($in)
  while ($nameLength = $reader.ReadInt32()) {
    $size = $reader.ReadInt64()
    $target = [IO.Path]::Combine($HOME, $utf8.GetString($reader.ReadBytes($nameLength)))
    $folder = if ($size -lt 0) { $target } else { [IO.Path]::GetDirectoryName($target) }
    $null = [IO.Directory]::CreateDirectory($folder)
    if ($size -lt 0) { continue }
    $file = [IO.File]::Create($target)
    $null = Copy-Bytes $in $file $size
    $file.Dispose()
  }
}

function Write-TarHeader([string] $name, [string] $type, [long] $size, [long] $time) {
  $octal = { param([long] $value, [int] $digits) [Convert]::ToString($value, 8).PadLeft($digits, '0') }
  $mode = if ($type -eq '5') { '0000755' } else { '0000644' }
  $before = $name.PadRight(100, "`0") + "$mode`0" + "0000000`0" * 2 + (& $octal $size 12) + (& $octal $time 11) + "`0"
  $after = ($type + "`0" * 100 + "ustar`000").PadRight(356, "`0")
  $sum = 8 * 32
  foreach ($byte in $utf8.GetBytes($before + $after)) { $sum += $byte }
  Write-Text ($before + (& $octal $sum 6) + "`0 " + $after)
}

function Write-TarEntry($item, [string] $name) {
  # A pax record gives any name in UTF-8. It starts with its own length.
  $record = " path=$name`n"
  $record = "$($utf8.GetByteCount($record) + 6)".PadLeft(6, '0') + $record
  Write-TarHeader pax x $utf8.GetByteCount($record) 0
  Write-Text ($record + "`0" * (-$utf8.GetByteCount($record) -band 511))
  $time = [Math]::Max([long] 0, ([DateTimeOffset] $item.LastWriteTimeUtc).ToUnixTimeSeconds())
  if ($item -is [IO.DirectoryInfo]) {
    Write-TarHeader entry 5 0 $time
    # Windows' own junctions lead in circles, and refuse to be listed.
    foreach ($child in $item.GetFileSystemInfos()) {
      $isJunction = $child -is [IO.DirectoryInfo] -and $child.Attributes.HasFlag([IO.FileAttributes]::ReparsePoint)
      if (-not $isJunction) { Write-TarEntry $child "$name/$($child.Name)" }
    }
    return
  }
  $file = Open-Shared $item.FullName
  $size = $file.Length
  Write-TarHeader entry 0 $size $time
  if (Copy-Bytes $file $out $size) { throw "$($item.FullName) shrank while it was read" }
  $file.Dispose()
  Write-Text ("`0" * (-$size -band 511))
}

switch ($verb) {
  resolve { Write-Text $path }
  is-file { if ([IO.File]::Exists($path)) { Write-Text yes } }
  is-folder { if ([IO.Directory]::Exists($path)) { Write-Text yes } }
  list { foreach ($item in [IO.DirectoryInfo]::new($path).GetFileSystemInfos()) { Write-Text "$($item.Name)`0" } }
  size { Write-Text (Open-Shared $path).Length }
  make-folder { $null = [IO.Directory]::CreateDirectory($path) }
  delete-folder { [IO.Directory]::Delete($path) }
  delete-file { if ([IO.File]::Exists($path)) { [IO.File]::Delete($path) } else { throw "$path is not a file" } }
  put { Receive-Files }
  read {
    $file = Open-Shared $path
    $file.Position = $offset
    $null = Copy-Bytes $file $out $(if ($length) { $length } else { [long]::MaxValue })
  }
  { $_ -in 'write', 'append' } {
    $file = [IO.File]::Open($path, $(if ($verb -eq 'write') { 'Create' } else { 'Append' }), 'Write')
    $in.CopyTo($file)
    $file.Dispose()
  }
  pack {
    if ([IO.Directory]::Exists($path)) { Write-TarEntry ([IO.DirectoryInfo] $path) '.' }
    elseif ([IO.File]::Exists($path)) { Write-TarEntry ([IO.FileInfo] $path) "./$([IO.Path]::GetFileName($path))" }
    else { throw "$path does not exist" }
    Write-Text ("`0" * 1024)
  }
}
$out.Flush()
