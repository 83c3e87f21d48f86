description: Visual Studio Code from Microsoft's repository, with no welcome page, trust question or telemetry
vars:
  vscode_repository: https://packages.microsoft.com/repos/code
  vscode_key: https://packages.microsoft.com/keys/microsoft.asc
  vscode_user: user
steps:
  - name: Add the key of VS Code's repository
    download:
      url: ${{ vars.vscode_key }}
      to: /etc/apt/keyrings/vscode.asc
  - name: Add VS Code's repository
    write:
      path: /etc/apt/sources.list.d/vscode.list
      content: |
        deb [signed-by=/etc/apt/keyrings/vscode.asc] ${{ vars.vscode_repository }} stable main
  # The package would add its repository a second time, with another key file, and apt then refuses both.
  - name: Keep VS Code from adding its repository
    run: echo 'code code/add-microsoft-repo boolean false' | debconf-set-selections
  - name: Install VS Code
    packages: code
  - name: Add a launcher for VS Code
    write:
      path: /usr/local/bin/code
      mode: 0755
      content: |
        #!/bin/sh
        # Chromium's sandbox needs user namespaces, which a container lacks. Without a keyring it would ask for one.
        unshare --user true 2>/dev/null || set -- --no-sandbox "$@"
        exec /usr/bin/code --password-store=basic "$@"
  - name: Start VS Code through its launcher
    run: sed -i 's|^Exec=/usr/share/code/code|Exec=/usr/local/bin/code|' /usr/share/applications/code.desktop
  - name: Turn off VS Code's first-run pages
    user: ${{ vars.vscode_user }}
    run: |
      mkdir -p .config/Code/User
      cat >.config/Code/User/settings.json <<'END'
      {
        "workbench.startupEditor": "none",
        "workbench.welcomePage.walkthroughs.openOnInstall": false,
        "security.workspace.trust.enabled": false,
        "telemetry.telemetryLevel": "off",
        "update.mode": "none",
        "update.showReleaseNotes": false,
        "extensions.autoCheckUpdates": false,
        "extensions.ignoreRecommendations": true,
        "chat.disableAIFeatures": true
      }
      END
test: code --version
