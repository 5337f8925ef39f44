# What the folders beside this one must all do. Run it with: sanmon test examples/replica-floor
version: 1
policyId: replica-floor
revision: r1
match:
  apiGroups: [apps]
  apiVersions: [v1]
  resources: [deployments]
  operations: [CREATE, UPDATE]
  objectSelector:
    matchLabels: {tier: critical}
parameters:
  minReplicas: 2
action: deny
budgets:
  latency: 50ms
  availability: fail-closed
exceptionOwner: reliability@example.com
rollbackSwitch: set the action to warn
evidenceLocation: the cluster's audit log
cases:
  - {name: redundant, expected: allow, fixture: redundant}
  - {name: single, expected: violation, fixture: single, reason: too-few-replicas, message: at least 2}
  - {name: scaled-down, expected: violation, fixture: single, oldObject: redundant}
  - {name: not-critical, expected: allow, orSkip: true, fixture: not-critical}
  - {name: missing-parameter, expected: execution-failure, fixture: single, admitted: false}
  - {name: expression-error, expected: execution-failure, fixture: redundant, admitted: false}
  - {name: evaluator-unavailable, expected: availability-policy, fixture: single}
