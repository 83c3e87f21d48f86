# A real task's desktop: every start waits until a spreadsheet and a web page are drawn.
from:
  image: linux-docker
include: [chromium, libreoffice]
resources:
  memory: 4G
  cpus: 2
steps:
  - copy: { from: site, to: /srv/site }
  - run: cd /srv && seq 5000 | paste -d, - - - - - >figures.csv && soffice --headless --convert-to ods figures.csv && chmod 666 figures.ods && mv figures.ods /home/user/
warm:
  - setsid -f soffice figures.ods >/dev/null 2>&1; setsid -f chromium --test-type /srv/site/index.html >/dev/null 2>&1
  - until wmctrl -l | grep -q figures.ods; do sleep 0.2; done
  - until wmctrl -l | grep -q Form; do sleep 0.2; done
