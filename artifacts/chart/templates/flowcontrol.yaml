# Users' requests hold seats in kube-apiserver while the server calls back to
# fulfil them, so the server must not queue behind those users.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: tenantry
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 100
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 200}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: tenantry
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: tenantry
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByNamespace
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: tenantry
        namespace: {{ .Release.Namespace | quote }}
    resourceRules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
    nonResourceRules:
    - {verbs: ["*"], nonResourceURLs: ["*"]}
