description: LibreOffice Writer, Calc and Impress, with no splash, tips or document recovery
steps:
  - name: Install LibreOffice
    packages: [libreoffice-writer, libreoffice-calc, libreoffice-impress, libreoffice-gtk3]
  - name: Configure LibreOffice
    copy:
      from: libreoffice/.
      to: /
  - name: Turn off LibreOffice's splash
    run: sed -i 's/^Logo=1/Logo=0/' /etc/libreoffice/sofficerc
test: libreoffice --version
