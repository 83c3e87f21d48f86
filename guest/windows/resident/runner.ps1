# Runs the host's commands in the logged-in user's session. QEMU's agent carries its messages as files.
#
# The host writes spool/JOB.N.in and reads spool/JOB.N.out, each counted from 0. A message is a letter, the length of
# its payload in 4 bytes, lowest first, and the payload.
#   In:  S start (JSON), I input, Z no more input, A the last output was taken, P ping (the N it waits for), Q quit
#   Out: R connected, O output, E error output, Z no more output, A the last input was taken, X exit code, F failure
# Neither side sends more data until the last was taken.
$ErrorActionPreference = 'Stop'
. "$PSScriptRoot/launch.ps1"
$spool = Join-Path $PSScriptRoot 'spool'
$utf8 = New-Object Text.UTF8Encoding $false
$jobs = @{}
$clock = [Diagnostics.Stopwatch]::StartNew()
$PIECE_BYTES = 512KB
# A program's children may hold its output open for ever.
$DRAIN_MS = 200
# In Windows each read of a pipe blocks a thread, and the pool would add only two a second.
$null = [Threading.ThreadPool]::SetMinThreads(256, 256)

function Send-Message($job, [char] $type, [byte[]] $payload = @()) {
  $file = [IO.File]::Create("$($job.Base).part")
  $file.WriteByte([byte] $type)
  $file.Write([BitConverter]::GetBytes($payload.Length), 0, 4)
  $file.Write($payload, 0, $payload.Length)
  $file.Dispose()
  # The agent cannot open a file that is open for writing.
  [IO.File]::Move("$($job.Base).part", "$($job.Base).$($job.Sent).out")
  $job.Sent++
}

function Send-Last($job, [char] $type, [string] $text) {
  $job.IsOver = $true
  Send-Message $job $type $utf8.GetBytes($text)
}

# Nothing until the agent has written all of it and let go.
function Read-Message([string] $path) {
  try {
    $bytes = [IO.File]::ReadAllBytes($path)
    if ($bytes.Length -lt 5 -or $bytes.Length -ne 5 + [BitConverter]::ToInt32($bytes, 1)) { return }
    [IO.File]::Delete($path)
    @{ Type = [string] [char] $bytes[0]; Bytes = $bytes }
  } catch { return }
}

function Get-Text($message) { $utf8.GetString($message.Bytes, 5, $message.Bytes.Length - 5) }

function Remove-Files($job, [string] $pattern) {
  foreach ($file in [IO.Directory]::GetFiles($spool, "$($job.Id).$pattern")) {
    try { [IO.File]::Delete($file) } catch { continue }
  }
}

function New-Source([char] $type, $stream) {
  $buffer = [byte[]]::new(64KB)
  @{ Type = $type; Stream = $stream; Buffer = $buffer; Read = $stream.ReadAsync($buffer, 0, $buffer.Length) }
}

function Start-Request($job, $request) {
  [IO.File]::Delete("$PSScriptRoot/report.json")
  if ($request.port) {
    try { $job.Client = New-Object Net.Sockets.TcpClient '127.0.0.1', $request.port }
    catch { throw "Could not connect to the guest's port $($request.port): nothing listens there" }
    $job.Input = $job.Client.GetStream()
    $job.Sources = @(New-Source O $job.Input)
    return Send-Message $job R
  }
  if ($null -ne $request.kill) {
    foreach ($other in $jobs.Values) { if ($other.Tag -eq $request.kill) { Stop-Tree $other.Process } }
    return Send-Last $job X 0
  }
  $job.Process = Start-Command $request $job.Base
  if (-not $job.Process) {
    Send-Message $job E $utf8.GetBytes("$($request.program): not found`n")
    return Send-Last $job X 127
  }
  $job.Tag = $request.tag
  $job.Input = Get-UnbufferedInput $job.Process
  $job.Sources = (New-Source O $job.Process.StandardOutput.BaseStream), (New-Source E $job.Process.StandardError.BaseStream)
  if (-not $request.hasInput) { $job.Input.Dispose() }
}

function Receive-Message($job, $message) {
  switch ($message.Type) {
    S { Start-Request $job (ConvertFrom-Json (Get-Text $message)) }
    I {
      try { $job.Write = $job.Input.WriteAsync($message.Bytes, 5, $message.Bytes.Length - 5) }
      catch { $job.Write = [Threading.Tasks.Task]::FromException($_.Exception) }
    }
    Z { if ($job.Client) { $job.Client.Client.Shutdown('Send') } elseif ($job.Input) { $job.Input.Dispose() } }
    A {
      $job.IsOwed = $false
      while ($job.Deleted -le $job.LastOutput) { Remove-Files $job "$(($job.Deleted++)).out" }
    }
    Q {
      if ($job.Client) { $job.Client.Close() } elseif ($job.Input) { try { $job.Input.Dispose() } catch { $job.Input = $null } }
      $jobs.Remove($job.Id)
      Remove-Files $job '*'
      $job.IsOver = $true
    }
  }
}

# What a stream has ready. A pipe gives only a few kilobytes at a time.
function Read-Source($source) {
  $piece = New-Object IO.MemoryStream
  while ($source.Read -and $source.Read.IsCompleted -and $piece.Length -lt $PIECE_BYTES) {
    $count = if ($source.Read.IsFaulted) { 0 } else { $source.Read.Result }
    $piece.Write($source.Buffer, 0, $count)
    $source.Read = if ($count) { $source.Stream.ReadAsync($source.Buffer, 0, $source.Buffer.Length) }
    if ($source.Read) { $null = [Threading.Tasks.Task]::WaitAny(@($source.Read), 5) }
  }
  , $piece.ToArray()
}

function Update-Job($job) {
  if ($job.Write -and $job.Write.IsCompleted) {
    # A program may end without reading its input.
    if ($job.Write.IsFaulted -and $job.Client) { throw 'The guest closed the connection' }
    $job.Write = $null
    Send-Message $job A
  }
  if ($job.IsOwed) { return }
  # In turns, so that a flood on one does not hold back the other.
  [Array]::Reverse($job.Sources)
  foreach ($source in $job.Sources) {
    $piece = Read-Source $source
    if (-not $piece.Length) { continue }
    $job.IsOwed = $true
    $job.LastOutput = $job.Sent
    $job.QuietSince = $null
    return Send-Message $job $source.Type $piece
  }
  $isOpen = $job.Sources[0].Read -or $job.Sources[-1].Read
  if ($job.Client) {
    if (-not $isOpen -and -not $job.HasEnded) { Send-Message $job Z }
    $job.HasEnded = -not $isOpen
  } elseif ($job.Process.HasExited) {
    if ($null -eq $job.QuietSince) { $job.QuietSince = $clock.ElapsedMilliseconds }
    elseif (-not $isOpen -or $clock.ElapsedMilliseconds - $job.QuietSince -gt $DRAIN_MS) { Send-Last $job X $job.Process.ExitCode }
  }
}

function New-Job([string] $id) {
  @{ Id = $id; Base = Join-Path $spool $id; Sent = 0; Received = 0; Deleted = 0; LastOutput = -1 }
}

# For a job from before a reboot, or before this runner was started again.
function Close-Lost([string] $path, $job) {
  $message = Read-Message $path
  if ($message) { Remove-Files $job '*.out' }
  if ($message.Type -ne 'P') { return }
  $job.Sent = [int] (Get-Text $message)
  Send-Last $job F 'The command was lost when the guest restarted, or its user logged off'
}

Start-Session
$activeAt = 0
while ($true) {
  foreach ($path in [IO.Directory]::GetFiles($spool, '*.in')) {
    $activeAt = $clock.ElapsedMilliseconds
    $id = [IO.Path]::GetFileName($path).Split('.')[0]
    if ($jobs[$id]) { continue }
    if ([IO.File]::Exists("$spool/$id.0.in")) { $jobs[$id] = New-Job $id } else { Close-Lost $path (New-Job $id) }
  }
  foreach ($job in @($jobs.Values)) {
    try {
      while ([IO.File]::Exists(($path = "$($job.Base).$($job.Received).in")) -and ($message = Read-Message $path)) {
        $job.Received++
        if (-not $job.IsOver -or $message.Type -eq 'Q') { Receive-Message $job $message }
      }
      if ($job.Sources -and -not $job.IsOver) { Update-Job $job }
    } catch {
      Send-Last $job F $_.Exception.GetBaseException().Message
    }
  }
  [Threading.Thread]::Sleep($(if ($clock.ElapsedMilliseconds - $activeAt -lt 2000) { 10 } else { 100 }))
}
