description: What OSWorld's tasks and harness assume of a desktop, beside its apps
include: [chromium, accessibility]
ports: [9222, 8080]
steps:
  - name: Install Python, pyautogui and socat
    packages: >
      python-is-python3 python3-pyautogui python3-pyperclip python3-pip python3-tk python3-pil socat curl wget zip unzip
      jq sqlite3 git file
  - name: Add google-chrome
    write:
      path: /usr/local/bin/google-chrome
      mode: 0755
      content: |
        #!/bin/sh
        # OSWorld's evaluators read Chrome's profile here.
        exec chromium --user-data-dir="$HOME/.config/google-chrome" --force-renderer-accessibility "$@"
  - name: Start Chromium from the menu with that profile too
    run: sed -i 's|^Exec=/usr/bin/chromium|Exec=google-chrome|' /usr/share/applications/chromium.desktop
  # pyautogui does not load without this file.
  - { run: touch .Xauthority, user: user }
test: python -c 'import pyautogui; pyautogui.size()'
