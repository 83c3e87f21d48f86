# Started at each logon. Gives the desktop the recipe's variables, and keeps its services running.
. "$PSScriptRoot/launch.ps1"
if (-not [IO.File]::Exists("$PSScriptRoot/env.json")) { exit }
foreach ($variable in (ConvertFrom-Json ([IO.File]::ReadAllText("$PSScriptRoot/env.json"))).PSObject.Properties) {
  foreach ($scope in 'Process', 'User') { [Environment]::SetEnvironmentVariable($variable.Name, $variable.Value, $scope) }
}

if (-not [IO.Directory]::Exists("$PSScriptRoot/services")) { exit }
if ((Get-CimInstance -ClassName Win32_BIOS).SerialNumber -eq 'gilt-build') { exit }
# A runner that is started again must not double them.
try { $only = [IO.File]::Open("$PSScriptRoot/session.lock", 'OpenOrCreate', 'Write', 'None') } catch { exit }
$running = @{}
while ($only) {
  foreach ($script in [IO.Directory]::GetFiles("$PSScriptRoot/services")) {
    if ($running[$script] -and -not $running[$script].HasExited) { continue }
    $running[$script] = [Diagnostics.Process]::Start((New-Start powershell.exe "$POWERSHELL `"$script`""))
  }
  Start-Sleep 2
}
