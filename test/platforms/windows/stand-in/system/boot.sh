# The installed system: the specialize pass on its first boot, oobeSystem on its second, and a logon on each after that.
. /stand-in/common.sh
mount_all
busybox ip link set lo up
answers=/c/Windows/Panther/unattend.xml
[ ! -e /c/agent ] || start=yes msiexec.exe

if [ ! -e /c/specialized ]; then
  answer '//settings[@pass="specialize"]//RunSynchronous/*/Path' | run_lines || dialog 'A command failed'
  touch /c/specialized
  exec shutdown
fi

if [ ! -e /c/account ]; then
  [ "$(answer //LocalAccount/Name),$(answer //LocalAccount/Password/Value)" = \
    "$(answer '//AutoLogon[Enabled="true"]/Username'),$(answer //AutoLogon/Password/Value)" ] || dialog 'Sign in'
  answer //LocalAccount/Name >/c/account
  answer //LocalAccount/Password/Value | base64 -d | iconv -f utf-16le -t utf-8 | sed 's/Password$//' >>/c/account
  answer //FirstLogonCommands/*/CommandLine | run_lines
else
  schtasks.exe /Run /TN gilt-runner
fi
explorer infinity &
while :; do wait; done
