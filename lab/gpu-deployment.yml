---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
spec:
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      runtimeClassName: nvidia
      terminationGracePeriodSeconds: 0
      containers:
        - name: work
          image: lab.invalid/busybox:1
          resources:
            limits:
              nvidia.com/gpu: 1
