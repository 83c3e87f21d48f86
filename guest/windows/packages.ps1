# Installs the packages in $winget and $choco. Each is NAME or NAME=VERSION.
function Install-Each([string] $program, [string[]] $packages, [string[]] $options, [int[]] $success) {
  foreach ($package in $packages) {
    $name, $version = $package.Split('=')
    $pin = @(if ($version) { '--version', $version })
    & $program install $name @pin @options
    if ($LASTEXITCODE -notin $success) { throw "$program could not install $package (exit code $LASTEXITCODE)" }
  }
}

if ($winget) {
  # After a first logon, Windows takes its time to register it.
  if (-not (Get-Command winget -ErrorAction SilentlyContinue)) {
    try { Add-AppxPackage -RegisterByFamilyName -MainPackage Microsoft.DesktopAppInstaller_8wekyb3d8bbwe }
    catch { throw 'This edition of Windows has no winget. Use "packages: { choco: NAME }"' }
  }
  $options = '--exact', '--silent', '--source', 'winget', '--accept-package-agreements', '--accept-source-agreements'
  # Beside 0: it is installed already (two codes), and it wants a reboot.
  Install-Each winget $winget $options 0, 0x8A15002B, 0x8A150061, 0x8A150109
}

if ($choco) {
  if (-not (Get-Command choco -ErrorAction SilentlyContinue)) {
    [Net.ServicePointManager]::SecurityProtocol = 'Tls12'
    Invoke-Expression (New-Object Net.WebClient).DownloadString('https://community.chocolatey.org/install.ps1')
    $env:Path += ";$env:ProgramData\chocolatey\bin"
  }
  # Beside 0: it wants a reboot.
  Install-Each choco $choco '--yes', '--no-progress' 0, 3010
}
exit 0
