# Goes into the folder in the first argument, and leaves the others to the script that follows.
Set-Location -LiteralPath $args[0]
[Environment]::CurrentDirectory = $PWD.ProviderPath
$args = @($args | Select-Object -Skip 1)
