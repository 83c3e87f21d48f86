description: The GIMP image editor, with no splash or welcome dialog
steps:
  - name: Install GIMP
    packages: [gimp]
  - name: Configure GIMP
    run: |
      # GIMP welcomes any release that is newer than config-version.
      cat >>/etc/gimp/3.0/gimprc <<END
      (config-version "3.99.0")
      (show-welcome-dialog no)
      (check-updates no)
      END
      # Only a flag turns the splash off. The menu runs gimp-3.0.
      for name in gimp gimp-3.0; do
        printf '#!/bin/sh\nexec /usr/bin/%s --no-splash "$@"\n' $name >/usr/local/bin/$name
        chmod 755 /usr/local/bin/$name
      done
test: gimp --version
