# Runs in the first boot, so that no task finds the screen dark or locked, and no install waits for a question.
settings put system screen_off_timeout 2147483647
svc power stayon true
locksettings set-disabled true
settings put global verifier_verify_adb_installs 0
