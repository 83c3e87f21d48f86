# Runs a program with this script's input and output. Arguments: the program, and its command line.
$start = New-Object Diagnostics.ProcessStartInfo $args[0], $args[1]
$start.UseShellExecute = $false
$process = [Diagnostics.Process]::Start($start)
$process.WaitForExit()
exit $process.ExitCode
