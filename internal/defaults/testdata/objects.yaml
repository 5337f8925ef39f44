apiVersion: v1
kind: Pod
metadata: {name: empties, labels: {blank: null}, annotations: {}, creationTimestamp: null}
unknown: 1
spec:
  hostPID: false
  nodeSelector: {}
  volumes: []
  affinity: null
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: -5
  containers:
    - {name: a, image: web, args: [], workingDir: "", stdin: false, securityContext: {privileged: false, runAsUser: 0, capabilities: {add: []}}}
    - {name: b, image: "web:latest", imagePullPolicy: "", resources: null, env: [{name: A, value: ""}, {name: B, value: null}]}
    - {name: c, image: "registry.example:5000/web"}
    - {name: d, image: "web@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
    - {name: e, image: "web:latest@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
    - {name: f, image: "Not/Parsable"}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: details}
spec:
  hostNetwork: true
  serviceAccount: builder
  tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]
  initContainers: [{name: setup, image: "setup:1", resources: {limits: {cpu: 1}}}]
  containers:
    - name: web
      image: web:1
      ports: [{containerPort: 80}, {containerPort: 53, protocol: UDP}]
      resources: {limits: {cpu: 0.5, memory: 1024Mi, ephemeral-storage: 1e9}, requests: {cpu: "0.0001"}}
      livenessProbe: {httpGet: {port: http}}
      readinessProbe: {grpc: {port: 9000}, periodSeconds: 0}
      lifecycle: {preStop: {httpGet: {port: 80}}}
      env:
        - {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
  volumes:
    - {name: bare}
    - {name: sized, emptyDir: {sizeLimit: 1.5Gi}}
    - {name: host, hostPath: {path: /tmp}}
    - {name: secret, secret: {secretName: a}}
    - {name: config, configMap: {name: a}}
    - {name: downward, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.name}}]}}
    - {name: projected, projected: {sources: [{serviceAccountToken: {path: a}}]}}
    - {name: claim, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1000M}}}}}}
    - {name: rbd, rbd: {monitors: [a], image: a}}
    - {name: iscsi, iscsi: {targetPortal: a, iqn: "iqn.2001-04.com.example:a", lun: 0}}
    - {name: azure, azureDisk: {diskName: a, diskURI: "https://disks.example/a"}}
    - {name: scale, scaleIO: {gateway: a, system: a, volumeName: a, secretRef: {name: a}}}
---
apiVersion: v1
kind: Pod
metadata: {name: guaranteed}
spec:
  tolerations: [{operator: Exists}]
  containers: [{name: web, image: web, resources: {limits: {cpu: 1000m, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: pod-level}
spec:
  resources: {limits: {cpu: 2, memory: 1Gi}}
  initContainers: [{name: side, image: side, restartPolicy: Always, resources: {requests: {cpu: 100m}}}]
  containers: [{name: web, image: web, resources: {requests: {cpu: 250m}}}]
---
apiVersion: v1
kind: PodTemplate
metadata: {name: plain}
template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: plain}
spec:
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: plain}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: plain}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: plain}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: plain}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recreate}
spec:
  replicas: 0
  strategy: {type: Recreate}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec: {hostNetwork: true, serviceAccountName: a, containers: [{name: web, image: web, ports: [{containerPort: 80}], resources: {limits: {cpu: 1}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: surge}
spec:
  strategy: {rollingUpdate: {maxSurge: 2}}
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: on-delete}
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: claims}
spec:
  updateStrategy: {type: RollingUpdate}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: plain}
spec:
  template: {metadata: {labels: {app: web}}, spec: {restartPolicy: Never, containers: [{name: web, image: "web:1"}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: unlabelled}
spec:
  parallelism: 2
  template: {spec: {restartPolicy: Never, containers: [{name: web, image: web}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed, labels: {own: label}}
spec:
  completions: 3
  completionMode: Indexed
  backoffLimitPerIndex: 1
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template: {metadata: {labels: {app: web}}, spec: {restartPolicy: Never, containers: [{name: web, image: "web:1"}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: manual}
spec:
  manualSelector: true
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {restartPolicy: Never, containers: [{name: web, image: "web:1"}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: plain}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {metadata: {labels: {app: web}}, spec: {restartPolicy: Never, containers: [{name: web, image: "web:1"}]}}}}
---
apiVersion: v1
kind: Service
metadata: {name: plain}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None, selector: {app: web}}
---
apiVersion: v1
kind: Service
metadata: {name: bare}
spec: {clusterIP: None}
---
apiVersion: v1
kind: Service
metadata: {name: external}
spec: {type: ExternalName, externalName: web.example}
---
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec: {type: LoadBalancer, sessionAffinity: ClientIP, ports: [{port: 80, targetPort: http}]}
---
apiVersion: v1
kind: Service
metadata: {name: node}
spec: {type: NodePort, ports: [{port: 80, targetPort: 0}]}
---
apiVersion: v1
kind: Service
metadata: {name: addressed}
spec: {externalIPs: [192.0.2.1], ports: [{port: 80}]}
---
apiVersion: v1
kind: Namespace
metadata: {name: plain}
---
apiVersion: v1
kind: Secret
metadata: {name: plain}
data: {a: YQ==, b: Yg==}
stringData: {b: other, c: ""}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: plain}
data: {a: null}
binaryData: {}
immutable: false
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: plain}
secrets: []
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: plain}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 0.5Gi}}
  dataSource: {kind: PersistentVolumeClaim, name: other}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: plain}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  hostPath: {path: /tmp}
---
apiVersion: v1
kind: LimitRange
metadata: {name: plain}
spec:
  limits: [{type: Container, max: {cpu: 2}, min: {memory: 1Mi}}, {type: Pod, max: {cpu: 4}}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: plain}
spec:
  hard: {pods: 1000}
---
apiVersion: v1
kind: Endpoints
metadata: {name: plain}
subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: plain}
addressType: IPv4
endpoints: [{addresses: [192.0.2.1]}]
ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: plain}
spec:
  tls: []
  rules: [{host: web.example, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: plain}
spec:
  controller: example.com/ingress
  parameters: {kind: Settings, name: a}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: bare}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: egress}
spec:
  podSelector: {}
  ingress: []
  egress: [{ports: [{port: 53}]}, {}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bare}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plain}
rules: [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: []}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: plain}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: User, name: a}, {kind: Group, name: b}, {kind: ServiceAccount, name: c}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plain}
roleRef: {kind: ClusterRole, name: view}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: plain}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: plain}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: behaved}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  behavior: {scaleDown: {stabilizationWindowSeconds: 60}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: plain}
spec:
  minAvailable: 1
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: plain}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: plain}
provisioner: example.com/disk
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: plain}
handler: runc
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: plain}
spec:
  holderIdentity: a
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: plain}
webhooks:
  - name: a.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: a, name: a}}
    rules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [gadgets]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: plain}
webhooks:
  - name: a.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: a, name: a}}
    rules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [gadgets]}]
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: bare}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: full, unknown: 1, labels: {}}
unknown: 1
status: {ready: true}
spec:
  size: null
  colour: null
  note: null
  ratio: 0.5
  port: http
  unknown: 1
  parts: [{name: a, unknown: 1}, null]
  byName: {a: {unknown: 1}, b: null}
  free: {anything: {goes: null}, strict: {kept: a, unknown: 1}}
  template: {apiVersion: v1, kind: Pod, metadata: {name: a, unknown: 1}, spec: {unknown: 1}}
---
apiVersion: v1
kind: Pod
metadata:
  name: apparmor
  annotations:
    container.apparmor.security.beta.kubernetes.io/a: unconfined
    container.apparmor.security.beta.kubernetes.io/b: localhost/strict
    container.apparmor.security.beta.kubernetes.io/c: runtime/default
spec:
  securityContext: {appArmorProfile: {type: RuntimeDefault}}
  containers: [{name: a, image: web}, {name: b, image: web}, {name: c, image: web}, {name: d, image: web}]
