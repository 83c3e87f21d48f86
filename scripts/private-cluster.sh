#!/bin/sh
# Usage: private-cluster.sh COMMAND…
# Runs the command beside a Kubernetes node and a registry, in new network, mount and process namespaces that have no
# way out and end with it. The command gets KUBECONFIG, and the registry's address as GILT_TEST_REGISTRY.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
NODE_ADDRESS=10.207.0.1

if [ "$1" != --inside ]; then
  sudo=
  [ "$(id -u)" = 0 ] || sudo='sudo --preserve-env'
  folder=$(mktemp -d /var/tmp/gilt-cluster-XXXXXX)
  trap : INT TERM HUP
  status=0
  $sudo env PATH="$checkout/.tools/cluster/bin:$PATH:/usr/sbin:/sbin" \
    unshare --net --mount --pid --uts --fork --kill-child --mount-proc sh "$0" --inside "$folder" "$(id -u)" "$(id -g)" "$@" ||
    status=$?
  # Control groups are in no namespace. Those of the pods are empty now.
  $sudo find /sys/fs/cgroup -depth -type d -path "*/${folder##*/}*" -delete || true
  $sudo rm -rf "$folder"
  exit $status
fi

folder=$2 uid=$3 gid=$4
shift 4
cd "$folder"
chmod 755 .

start() { setsid "$@" </dev/null >"$1.log" 2>&1 & }

wait_for() {
  deadline=$(($(date +%s) + 120))
  while [ "$(date +%s)" -lt $deadline ]; do
    "$@" >wait.log 2>&1 && return
    sleep 0.2
  done
  tail -n 15 ./*.log >&2
  echo "The cluster did not start. This kept failing: $*" >&2
  exit 1
}

make_host() {
  hostname node
  # The node's own /var/lib holds the kubelet's state and gilt's cache.
  for path in /run /var/lib /var/log; do
    mkdir -p "host$path"
    mount --bind "host$path" $path
  done
  install -d -o "$uid" -m 700 /var/lib/private
  mount --make-rshared /
  ip link set lo up
  ip link add pods type bridge
  ip address add $NODE_ADDRESS/24 dev pods
  ip link set pods up
  ip route add default via 10.207.0.254
}

start_registry() {
  htpasswd -Bbc passwords tester secret 2>/dev/null
  cat >registry.yml <<END
version: 0.1
storage: { filesystem: { rootdirectory: $folder/registry } }
http: { addr: "$NODE_ADDRESS:5000", secret: tests }
auth: { htpasswd: { realm: tests, path: $folder/passwords } }
END
  start docker-registry serve registry.yml
}

start_control_plane() {
  openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=node -days 2 \
    -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_ADDRESS" 2>/dev/null
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
clusters: [{ name: private, cluster: { server: "https://127.0.0.1:6443", certificate-authority: $folder/certificate.pem } }]
users: [{ name: admin, user: { token: "$token" } }]
contexts: [{ name: private, context: { cluster: private, user: admin } }]
current-context: private
END
  chown "$uid" kubeconfig
  chmod 600 kubeconfig tokens.csv
  start etcd --data-dir etcd --unsafe-no-fsync
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $NODE_ADDRESS \
    --tls-cert-file certificate.pem --tls-private-key-file key.pem --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-account-key-file key.pem --service-account-signing-key-file key.pem --service-account-issuer https://node \
    --service-cluster-ip-range 10.208.0.0/24 --kubelet-preferred-address-types InternalIP
  wait_for kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --service-account-private-key-file key.pem --root-ca-file certificate.pem
  start kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
}

# Each pod needs a process that holds its namespaces, and Kubernetes' own image for that cannot be pulled here.
import_sandbox_image() {
  sleep=$(readlink -f "$(command -v sleep)")
  tar -chf layer.tar "$sleep" $(ldd "$sleep" | grep -o '/[^ ]*') 2>/dev/null
  cat >config.json <<END
{"architecture": "$(dpkg --print-architecture 2>/dev/null || echo amd64)", "os": "linux",
 "config": {"Entrypoint": ["$sleep", "infinity"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -c -64)"]}}
END
  echo '[{"Config": "config.json", "RepoTags": ["localhost/sandbox:1"], "Layers": ["layer.tar"]}]' >manifest.json
  tar -c manifest.json config.json layer.tar | ctr --namespace k8s.io images import - >/dev/null
}

start_node() {
  mkdir cni "hosts" "hosts/$NODE_ADDRESS:5000"
  printf 'server = "%s"\n[host."%s"]\n' "http://$NODE_ADDRESS:5000" "http://$NODE_ADDRESS:5000" >"hosts/$NODE_ADDRESS:5000/hosts.toml"
  cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods",
 "ipam": {"type": "host-local", "subnet": "10.207.0.0/24", "routes": [{"dst": "0.0.0.0/0", "gw": "$NODE_ADDRESS"}]}}]}
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/sandbox:1"
restrict_oom_score_adj = true
disable_apparmor = true
registry.config_path = "$folder/hosts"
cni.conf_dir = "$folder/cni"
cni.bin_dir = "$(ls -d /usr/lib/cni /usr/libexec/cni 2>/dev/null | head -n 1)"
END
  start containerd --config containerd.toml
  wait_for ctr version
  import_sandbox_image
  for hierarchy in $(findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET); do
    mkdir -p "$hierarchy/${folder##*/}"
  done
  : >resolv.conf
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
resolvConf: $folder/resolv.conf
cgroupRoot: /${folder##*/}
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
# A full disk on a developer's machine must not evict the pods.
evictionHard: { nodefs.available: 100Mi }
imageGCHighThresholdPercent: 100
# These keep the kubelet from changing the host's limits.
oomScoreAdj: 0
maxOpenFiles: $(ulimit -n)
END
  # It insists on setting these, so it is given copies and the host's stay as they are.
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys \
    kernel/keys/root_maxbytes; do
    cat /proc/sys/$setting >"${setting##*/}"
    mount --bind "${setting##*/}" /proc/sys/$setting
  done
  start kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip $NODE_ADDRESS
  wait_for kubectl wait --for condition=Ready node/node --timeout 0
  wait_for kubectl get serviceaccount default
}

export KUBECONFIG="$folder/kubeconfig" KUBECACHEDIR="$folder/kubectl"
make_host
start_registry
start_control_plane
start_node
cd "$checkout"
GILT_TEST_REGISTRY=$NODE_ADDRESS:5000 GILT_TEST_REGISTRY_LOG=$folder/docker-registry.log \
  setpriv --reuid "$uid" --regid "$gid" --init-groups "$@"
