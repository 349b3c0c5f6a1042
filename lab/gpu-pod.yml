---
apiVersion: v1
kind: Pod
metadata:
  name: wants-nvidia
spec:
  runtimeClassName: nvidia
  terminationGracePeriodSeconds: 0
  containers:
    - name: work
      image: lab.invalid/busybox:1
      resources:
        limits:
          nvidia.com/gpu: 1
