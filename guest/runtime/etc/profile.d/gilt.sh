. /etc/gilt/env
