---
# Starts on gpu1, and is so small that the autoscaler moves it away to let gpu1 sleep.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: idle-work
spec:
  selector:
    matchLabels:
      app: idle-work
  template:
    metadata:
      labels:
        app: idle-work
    spec:
      terminationGracePeriodSeconds: 0
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: kubernetes.io/hostname, operator: In, values: [gpu1]}
            - weight: 30
              preference:
                matchExpressions:
                  - {key: kubernetes.io/hostname, operator: In, values: [base1]}
      containers:
        - name: work
          image: lab.invalid/busybox:1
