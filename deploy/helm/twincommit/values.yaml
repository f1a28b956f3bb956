# example.yaml is a whole set of values.

image:
  # Where you pushed the image that deploy/Dockerfile builds. Required: none is published.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

metrics:
  # "[::]" in a cluster that has only IPv6.
  host: 0.0.0.0
  port: 9464
  # For the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}

# By name. Each takes the keys of `defaults`: its maps are merged into those, and its other values replace them.
# The name is that of the slot and the state, so a new name is a new pipeline.
pipelines: {}

defaults:
  # The configuration file, less `pipeline`, `spill_dir` and `metrics_addr`, which the chart sets.
  config: {}
  # Variables for ${NAME} in `config`, from Secrets that you make. SOURCE_PASSWORD: {name: shop, key: password}
  secrets: {}
  # Variables that are not secret. AZURE_TENANT_ID: "..."
  env: {}

  # One works, and the others stand by.
  replicas: 2
  spill:
    # `claim` gives each pod a volume that goes with it. `emptyDir` uses the node's disk.
    kind: claim
    size: 20Gi
    # The default is the cluster's.
    storageClass: ""
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}

  # For certificates, or for a local lake on a volume that all its pods share.
  volumes: []
  volumeMounts: []
  serviceAccountName: ""
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  # Whether a pipeline's pods must be on different nodes. `required` needs a spare node during an upgrade.
  antiAffinity: preferred
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
