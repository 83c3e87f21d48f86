# Runs the script BASE.ps1 with the arguments in BASE.arguments, and stops at its first error.
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)
$giltArguments = @((ConvertFrom-Json ([IO.File]::ReadAllText("$($args[0]).arguments"))).list)
$global:LASTEXITCODE = 0
try {
  & "$($args[0]).ps1" @giltArguments | Out-Default
} catch {
  [Console]::Error.WriteLine($_.Exception.GetBaseException().Message)
  exit 1
}
exit $global:LASTEXITCODE
