description: Has a container serve its own desktop on port 6901 and the gateway's API on 8000, with no gilt on the host
steps:
  - name: Install Node
    packages: nodejs
  - name: Add gilt's gateway
    copy:
      from: ../../../dist/pod
      to: /usr/lib/gilt/pod
  - service:
      name: gilt-standalone
      command: |
        # A VM that is built on this image is served from outside.
        [ ! -d /run/systemd/system ] || exec sleep infinity
        exec /usr/bin/env -u NODE_OPTIONS /usr/bin/node --max-semi-space-size=2 /usr/lib/gilt/pod/main.js standalone
test:
  - timeout 300 bash -c 'until echo >/dev/tcp/127.0.0.1/8000; do sleep 0.1; done' 2>/dev/null
