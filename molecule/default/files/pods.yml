---
apiVersion: v1
kind: Pod
metadata:
  name: wants-tun
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: work
      image: lab.invalid/busybox:1
      securityContext:
        runAsUser: 1000
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      resources:
        limits:
          squat.ai/tun: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: wants-intel
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: work
      image: lab.invalid/busybox:1
      resources:
        limits:
          gpu.intel.com/i915: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: wants-amd
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: work
      image: lab.invalid/busybox:1
      resources:
        limits:
          amd.com/gpu: 1
