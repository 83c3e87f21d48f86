# What the gateway asks of Windows' desktop. Arguments: a verb, then its own.
$verb, $first = $args[0], $args[1]
$rest = @($args | Select-Object -Skip 2)

# C# 5, which is all that Windows' own compiler knows.
$NATIVE = @'
using System;
using System.Runtime.InteropServices;

public static class Desk {
  public struct Rect { public int Left, Top, Right, Bottom; }
  public struct Point { public int X, Y; }

  // INPUT, as it lies in a 64-bit process when it holds a key.
  [StructLayout(LayoutKind.Explicit, Size = 40)]
  struct Input {
    [FieldOffset(0)] public uint Type;
    [FieldOffset(8)] public ushort Key;
    [FieldOffset(10)] public ushort Scan;
    [FieldOffset(12)] public uint Flags;
  }
  delegate bool Visit(IntPtr window, IntPtr unused);

  [DllImport("user32.dll")] static extern uint SendInput(uint count, Input[] inputs, int size);
  [DllImport("user32.dll")] static extern bool EnumWindows(Visit visit, IntPtr unused);
  [DllImport("user32.dll")] static extern bool IsWindowVisible(IntPtr window);
  [DllImport("user32.dll", CharSet = CharSet.Unicode)] static extern int GetWindowText(IntPtr window, [Out] char[] text, int size);
  [DllImport("user32.dll")] public static extern bool IsWindow(IntPtr window);
  [DllImport("user32.dll")] public static extern bool IsIconic(IntPtr window);
  [DllImport("user32.dll")] public static extern IntPtr GetForegroundWindow();
  [DllImport("user32.dll")] public static extern bool SetForegroundWindow(IntPtr window);
  [DllImport("user32.dll")] public static extern bool ShowWindow(IntPtr window, int how);
  [DllImport("user32.dll")] public static extern bool GetWindowRect(IntPtr window, out Rect rect);
  [DllImport("user32.dll")] public static extern bool SetWindowPos(IntPtr window, IntPtr after, int x, int y, int width, int height, uint flags);
  [DllImport("user32.dll")] public static extern bool PostMessage(IntPtr window, uint message, IntPtr w, IntPtr l);
  [DllImport("user32.dll")] public static extern bool GetCursorPos(out Point point);
  [DllImport("user32.dll")] public static extern bool SetProcessDPIAware();
  [DllImport("user32.dll")] public static extern void mouse_event(uint flags, int x, int y, int data, IntPtr extra);

  public static string Title(IntPtr window) {
    var text = new char[1024];
    return new string(text, 0, GetWindowText(window, text, text.Length));
  }

  public static string Windows() {
    var lines = "";
    EnumWindows(delegate(IntPtr window, IntPtr unused) {
      if (IsWindowVisible(window) && Title(window) != "") lines += window + " " + Title(window) + "\n";
      return true;
    }, IntPtr.Zero);
    return lines;
  }

  // With no key, the scan code is a character, whatever the keyboard's layout.
  public static void Press(ushort key, ushort character) {
    var down = new Input { Type = 1, Key = key, Scan = character, Flags = key == 0 ? 4u : 0u };
    var up = down;
    up.Flags |= 2;
    if (SendInput(2, new[] { down, up }, 40) != 2) throw new Exception("Windows refused the key. The screen may be locked");
  }

  public static void Type(string text) {
    foreach (var character in text.Replace("\r\n", "\n").Replace('\n', '\r')) {
      // Backspace, Tab and Enter have their characters' numbers.
      if (character < ' ') Press(character, 0); else Press(0, character);
      System.Threading.Thread.Sleep(5);
    }
  }
}
'@

function Start-Detached([string] $target, [string] $line) {
  $start = New-Object Diagnostics.ProcessStartInfo $target, $line
  $start.UseShellExecute = $true
  # A document may open in a program that runs already.
  $process = [Diagnostics.Process]::Start($start)
  if ($process) { $process.Id } else { 0 }
}

switch ($verb) {
  environment { return 'windows' }
  open { return Start-Detached ($first -replace '^~(?=[\\/]|$)', $HOME.Replace('$', '$$')) }
  launch { return Start-Detached $first $rest[0] }
  launch-line {
    $null = $first -match '^\s*(?:"([^"]*)"|(\S+))\s*(.*)$'
    if ([IO.File]::Exists($first)) { return Start-Detached $first }
    return Start-Detached "$($Matches[1])$($Matches[2])" $Matches[3]
  }
  get-clipboard { return [Console]::Out.Write([string] (Get-Clipboard -Raw)) }
  set-clipboard {
    Add-Type -AssemblyName System.Windows.Forms
    $text = [IO.StreamReader]::new([Console]::OpenStandardInput()).ReadToEnd()
    if ($text) { return [Windows.Forms.Clipboard]::SetText($text) }
    return [Windows.Forms.Clipboard]::Clear()
  }
}

Add-Type -TypeDefinition $NATIVE
$null = [Desk]::SetProcessDPIAware()
if ($verb -match '^window-|^geometry$') {
  $window = [IntPtr] [long] $first
  if (-not [Desk]::IsWindow($window)) { throw "Window not found: $first" }
}
$SHOW = @{ Maximize = 3; Minimize = 6; Restore = 9 }
$KEEP = @{ Size = 1; Place = 2; Order = 4 }
$ALT, $WM_CLOSE, $SIDEWAYS_WHEEL = 0x12, 0x10, 0x1000

switch ($verb) {
  type { [Desk]::Type($first) }
  pointer {
    $point = New-Object Desk+Point
    $null = [Desk]::GetCursorPos([ref] $point)
    "$($point.X) $($point.Y)"
  }
  scroll-sideways { [Desk]::mouse_event($SIDEWAYS_WHEEL, 0, 0, $(if ($first -eq 'left') { -120 } else { 120 }) * [int] $rest[0], 0) }
  active-window { "$([Desk]::GetForegroundWindow())" }
  windows { [Console]::Out.Write([Desk]::Windows()) }
  geometry {
    $rect = New-Object Desk+Rect
    $null = [Desk]::GetWindowRect($window, [ref] $rect)
    "$($rect.Left) $($rect.Top) $($rect.Right - $rect.Left) $($rect.Bottom - $rect.Top)"
  }
  window-name { [Console]::Out.Write([Desk]::Title($window)) }
  window-resize { $null = [Desk]::SetWindowPos($window, 0, 0, 0, $rest[0], $rest[1], $KEEP.Place + $KEEP.Order) }
  window-move { $null = [Desk]::SetWindowPos($window, 0, $rest[0], $rest[1], 0, 0, $KEEP.Size + $KEEP.Order) }
  window-minimize { $null = [Desk]::ShowWindow($window, $SHOW.Minimize) }
  window-maximize { $null = [Desk]::ShowWindow($window, $SHOW.Maximize) }
  window-close { $null = [Desk]::PostMessage($window, $WM_CLOSE, 0, 0) }
  window-activate {
    if ([Desk]::IsIconic($window)) { $null = [Desk]::ShowWindow($window, $SHOW.Restore) }
    # Only a program that gave the last input may bring a window to the front. The second press closes the menu again.
    [Desk]::Press($ALT, 0)
    [Desk]::Press($ALT, 0)
    if (-not [Desk]::SetForegroundWindow($window)) { throw "Windows did not bring $first to the front" }
  }
  default { throw "unknown verb $verb" }
}
