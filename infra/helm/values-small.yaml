# One node of any cluster, with no Google service. Put the shop's files in /data.
server:
  minReplicas: 1
  maxReplicas: 1
  resources:
    requests: { cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi }

build:
  enabled: true
  args: [--events=/data/events.csv, --catalog=/data/catalog.csv]
  resources:
    requests: { cpu: 1, memory: 2Gi }
