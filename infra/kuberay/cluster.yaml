# A Ray cluster whose GPU workers come and go with the jobs. It needs KubeRay 1.6 or later, the image built from
# infra/ray.Dockerfile in your registry, and a secret with the AWS_* variables and MLFLOW_TRACKING_URI:
#   kubectl create secret generic lightdet --from-env-file=cluster.env
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: lightdet
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token  # KubeRay generates it, in a secret.
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 600  # A node that goes takes its image cache with it.
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      disable-usage-stats: "true"
    template:
      spec:
        securityContext: &unprivileged
          runAsNonRoot: true
          fsGroup: 1000
        containers:
          - name: ray-head
            image: &image registry.example.com/lightdet-ray:0.1.0
            envFrom: &settings
              - secretRef: {name: lightdet}
            env:
              # What the autoscaler may add, so that a job waits for it, and one that could never fit is refused.
              - name: LIGHTDET_AUTOSCALING_NODES
                value: '[{"cpus": 8, "gpus": 1, "count": 8}]'
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          securityContext: *unprivileged
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: *image
              envFrom: *settings
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
              volumeMounts:
                - {name: cache, mountPath: /var/lib/lightdet}
          volumes:
            - name: cache
              emptyDir: {}
