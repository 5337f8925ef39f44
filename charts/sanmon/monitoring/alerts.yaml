groups:
  - name: sanmon
    rules:
      - alert: SanmonDown
        expr: absent(sanmon_rules)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Sanmon can be scraped. Requests that a fail-closed policy matches may be refused.
      - alert: SanmonRefusesRequests
        expr: sum by (reason) (rate(sanmon_admission_refusals_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Sanmon gives no verdict for some requests: {{ $labels.reason }}."
      - alert: SanmonSlow
        expr: histogram_quantile(0.99, sum by (le, phase) (rate(sanmon_admission_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One {{ $labels.phase }} request in a hundred takes more than a second."
      - alert: SanmonRuleErrors
        expr: sum by (executor, reason) (rate(sanmon_rule_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rules of {{ $labels.executor }} cannot be evaluated: {{ $labels.reason }}."
      - alert: SanmonPolicyBroken
        expr: max(sanmon_policies_broken) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A stored policy does not compile. Its status has the cause.
      - alert: SanmonCacheHitRatioLow
        # The decision cache is left out: a miss there costs CPU, and no call to kube-apiserver.
        expr: |
          sum by (cache) (rate(sanmon_cache_hits_total{cache!="decision"}[15m]))
            / (sum by (cache) (rate(sanmon_cache_hits_total[15m])) + sum by (cache) (rate(sanmon_cache_misses_total[15m])))
            < 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.cache }} cache answers fewer than 95% of look-ups, so admission waits for kube-apiserver."
      - alert: SanmonInformerFailing
        expr: sum by (cache) (rate(sanmon_informer_sync_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.cache }} cache cannot follow the cluster. Decisions rest on what it last saw."
      - alert: SanmonNoLeader
        expr: max(sanmon_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica holds the Lease, so webhooks, status and the certificate are not kept up to date.
      - alert: SanmonWriterFailing
        expr: sum by (writer) (rate(sanmon_reconcile_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The leader's {{ $labels.writer }} writer keeps failing."
      - alert: SanmonCertificateExpiring
        expr: min(sanmon_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The serving certificate expires within 14 days and has not been replaced.
      - alert: SanmonBypassOpen
        expr: max(sanmon_bypasses_open) > 0
        labels: {severity: warning}
        annotations:
          summary: A bypass is open. kubectl get bypasses says who opened it and when it expires.
      - alert: SanmonDecisionsDropped
        expr: sum(increase(sanmon_decision_log_dropped_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The decision log cannot keep up and is incomplete.
      - alert: SanmonScanIncomplete
        expr: max(sanmon_scan_unread_resources) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Policies match resources that scans cannot read. The leader's log names them.
