description: The Firefox ESR browser, opening on a blank page with no first-run prompts
steps:
  - name: Install Firefox
    packages: [firefox-esr]
  - name: Configure Firefox
    copy:
      from: firefox/.
      to: /
test: firefox --version
