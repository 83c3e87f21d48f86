description: The Chromium browser, with no first-run prompts and with its sandbox wherever that can work
steps:
  - name: Install Chromium
    packages: [chromium]
  - name: Configure Chromium
    copy:
      from: chromium/.
      to: /
test: chromium --version
