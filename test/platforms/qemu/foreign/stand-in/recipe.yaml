# A disk with both servers, run by a user whose sudo wants a password. It gets its address by DHCP.
name: stand-in
platform: linux-qemu
from: { debian: trixie }
resources: { memory: 512M, cpus: 1, disk: 2G }
include: ../../../../fixtures/quick-boot.yaml
steps:
  - packages: python3 sudo procps
  - run: useradd --create-home --groups sudo --password "$(perl -e 'print crypt(q(a b$"c), q($6$salt$))')" user
  - copy: { from: server.py, to: /opt/ }
  - write:
      path: /etc/systemd/network/10-dhcp.network
      content: |
        [Match]
        Type=ether
        [Network]
        DHCP=ipv4
  - run: |
      mkdir -p /etc/systemd/system/multi-user.target.wants
      cd /etc/systemd/system
      for server in osworld:5000 computer-server:8000; do
        unit=${server%:*}.service
        printf '[Service]\nUser=user\nExecStart=python3 /opt/server.py %s %s\n' ${server%:*} ${server#*:} >$unit
        ln -s ../$unit multi-user.target.wants
      done
