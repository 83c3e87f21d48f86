description: The Thunderbird mail client, with no account wizard and no first-run prompts
steps:
  - name: Install Thunderbird
    packages: [thunderbird]
  - name: Configure Thunderbird
    copy:
      from: thunderbird/.
      to: /
test: thunderbird --version
