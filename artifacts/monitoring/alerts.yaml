# Prometheus rules. They expect Tenantry to be scraped as job "tenantry", and kube-apiserver under any name.
groups:
- name: tenantry
  rules:
  - alert: TenantryAPIServiceDown
    expr: max(aggregator_unavailable_apiservice{name="v1alpha1.tenancy.tenantry.dev"}) == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: kube-apiserver cannot reach Tenantry.
      description: No namespace in the cluster can finish deleting, and workspaces cannot grow past their quota share. Run kubectl tenantry doctor.
  - alert: TenantryWebhookFailing
    expr: sum by (name) (rate(apiserver_admission_webhook_rejection_count{name=~".*tenantry.dev", error_type="calling_webhook_error"}[5m])) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Requests are refused because the webhook {{ $labels.name }} does not answer.
      description: Check that kube-apiserver can reach the webhook port of Tenantry's Service.
  - alert: TenantryStoreUnreachable
    expr: tenantry_store_healthy == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} cannot reach its etcd."
      description: Requests for tenants and workspaces fail. The server's log gives the cause.
  - alert: TenantryRecoveryHold
    expr: max(tenantry_recovery_hold) == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: Tenantry's store is older than the cluster.
      description: Nothing is provisioned or revoked until an admin confirms the restored data. Run kubectl tenantry doctor.
  - alert: TenantryNoLeader
    expr: max(leader_election_master_status{job="tenantry"}) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica runs the controllers.
      description: Changes to members and templates do not reach namespaces. Check the Lease named tenantry.
  - alert: TenantryControllerStuck
    expr: workqueue_longest_running_processor_seconds{job="tenantry"} > 120
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: The controller {{ $labels.name }} has spent {{ $value | humanizeDuration }} on one object.
      description: The server's log names the object after a request for /healthz. Restart the pod.
  - alert: TenantryNotScraped
    expr: absent(tenantry_build_info{job="tenantry"})
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Prometheus has no metrics from Tenantry.
      description: Most of these alerts cannot fire. Check the target, and its binding to the ClusterRole tenantry:metrics-reader.
  - alert: TenantryCertificateExpiring
    expr: min(tenantry_certificate_expiration_timestamp_seconds) - time() < 7 * 24 * 3600
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Tenantry's serving certificate expires in {{ $value | humanizeDuration }}.
      description: It has not been renewed. Check the server's log, or the issuer of a supplied certificate.
  - alert: TenantryQueueBacklog
    expr: workqueue_depth{job="tenantry"} > 100
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The controller {{ $labels.name }} is {{ $value }} objects behind.
      description: Changes reach namespaces late. Check kube-apiserver's latency and the priority level named tenantry.
  - alert: TenantryWorkspacesNotReady
    expr: max by (reason) (tenantry_workspaces{ready="false"}) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} workspaces are not ready: {{ $labels.reason }}."
      description: kubectl describe workspace gives the cause of each.
  - alert: TenantryOrphanedNamespaces
    expr: max(tenantry_orphaned_namespaces) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} namespaces have lost their Workspace."
      description: They keep their data and access, but follow no changes. Apply their Tenants and Workspaces again, or restore a backup.
  - alert: TenantryDriftKeepsReturning
    expr: sum by (kind) (increase(tenantry_drift_repairs_total[10m])) > 20
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Something keeps changing {{ $labels.kind }} objects that Tenantry manages.
      description: The objects' managedFields or the cluster's audit log name the other writer.
  - alert: TenantryQuotaNearlyUsed
    expr: max by (tenant, quota, resource) (tenantry_quota_used) / (max by (tenant, quota, resource) (tenantry_quota_hard) > 0) > 0.9
    for: 15m
    labels: {severity: info}
    annotations:
      summary: Tenant {{ $labels.tenant }} uses {{ $value | humanizePercentage }} of {{ $labels.resource }} in quota {{ $labels.quota }}.
      description: kubectl tenantry quota shows which workspaces use it.
