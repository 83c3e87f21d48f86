# How runner.ps1 starts and ends programs.
$POWERSHELL = '-NoProfile -NonInteractive -InputFormat None -ExecutionPolicy Bypass -File'

function New-Start([string] $program, [string] $line) {
  $start = New-Object Diagnostics.ProcessStartInfo $program, $line
  $start.UseShellExecute = $false
  # This hides a console, and leaves a program's own windows as they are.
  $start.CreateNoWindow = $true
  $start.WorkingDirectory = $HOME
  $start
}

# The services and variables of the recipe.
function Start-Session {
  $null = [Diagnostics.Process]::Start((New-Start powershell.exe "$POWERSHELL `"$PSScriptRoot/session.ps1`""))
}

# Nothing when there is no such program.
function Start-Command($request, [string] $base) {
  # An installer may have added to it since this process started.
  $saved = 'Machine', 'User' | ForEach-Object { [Environment]::GetEnvironmentVariable('Path', $_) } | Where-Object { $_ }
  if ($saved) { $env:Path = $saved -join ';' }
  if ($request.program) {
    $start = New-Start (Find-Program $request.program) $request.line
    if (-not $start.FileName) { return }
    if ($start.FileName -match '\.(bat|cmd)$' -and $request.line -match '[%!&|<>^\r\n]|\\"') {
      throw "$($request.program) is a batch file, which would take its arguments for commands"
    }
  } else {
    # A command line holds only 32,767 characters.
    [IO.File]::WriteAllText("$base.ps1", $request.script, [Text.Encoding]::UTF8)
    [IO.File]::WriteAllText("$base.arguments", $request.scriptArguments)
    $start = New-Start powershell.exe "$POWERSHELL `"$PSScriptRoot/invoke.ps1`" `"$base`""
  }
  foreach ($variable in $request.env.PSObject.Properties) { $start.EnvironmentVariables[$variable.Name] = $variable.Value }
  $start.RedirectStandardInput = $start.RedirectStandardOutput = $start.RedirectStandardError = $true
  [Diagnostics.Process]::Start($start)
}

function Find-Program([string] $name) {
  $folders = if ($name -match '[\\/]') { $HOME } else { $env:PATH.Split([IO.Path]::PathSeparator) }
  foreach ($folder in $folders) {
    foreach ($ending in '.exe', '.com', '.cmd', '.bat', '') {
      try { $path = [IO.Path]::Combine($folder, $name + $ending) } catch { continue }
      if ([IO.File]::Exists($path)) { return $path }
    }
  }
}

# Emptying a buffer would block while the program does not read.
function Get-UnbufferedInput($process) {
  $stream = $process.StandardInput.BaseStream
  if ($stream -is [IO.FileStream]) { [IO.FileStream]::new($stream.SafeFileHandle, [IO.FileAccess]::Write, 1) } else { $stream }
}

function Stop-Tree($process) {
  if ($process.HasExited) { return }
  $null = [Diagnostics.Process]::Start((New-Start taskkill.exe "/T /F /PID $($process.Id)")).WaitForExit(20000)
}
