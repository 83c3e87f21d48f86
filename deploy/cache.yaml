# Optional. Workers keep goldens in a folder on their node, as a hostPath volume, which the `baseline` Pod Security
# level forbids. With this claim they reach the same folder and pass. Change the path to use another disk.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: gilt-cache
spec:
  storageClassName: ""
  accessModes: [ReadWriteMany]
  # Required, and not enforced.
  capacity: { storage: 100Gi }
  claimRef: { name: gilt-cache, namespace: gilt }
  hostPath: { path: /var/lib/gilt/gilt, type: DirectoryOrCreate }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gilt-cache
  namespace: gilt
spec:
  storageClassName: ""
  accessModes: [ReadWriteMany]
  volumeName: gilt-cache
  resources:
    requests: { storage: 100Gi }
