description: AT-SPI, from which the gateway reads the accessibility tree and the terminal
steps:
  - name: Install AT-SPI
    packages: [at-spi2-core, python3-pyatspi]
  - env:
      NO_AT_BRIDGE: 0
      # For Firefox and Thunderbird, Chromium, and Qt.
      GNOME_ACCESSIBILITY: 1
      ACCESSIBILITY_ENABLED: 1
      QT_LINUX_ACCESSIBILITY_ALWAYS_ON: 1
