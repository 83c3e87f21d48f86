# Overlays reach DNS and the internet, and neither each other nor private addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gilt-overlays
  namespace: gilt
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/managed-by: gilt }
  policyTypes: [Ingress, Egress]
  # gilt's own commands come through the API server and need no rule. This is for the links of --serve.
  ingress:
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: { gilt/client: "true" }
      ports:
        - { port: 8000 }
        - { port: 6901 }
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    # A worker pulls its golden itself. If your registry has a private address, add a rule for it.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
