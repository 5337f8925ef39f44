policyId: NAME
implementations:
  vap: vap.yaml
  gatekeeper: gatekeeper.yaml
  classic: classic.yaml
  cel-ignore: cel.yaml
scanExisting: true
cases:
  - {name: good, expected: allow, fixture: good.json}
  - {name: bad, expected: violation, fixture: bad.json, reason: foreign-owner, admitted: false}
  - {name: disowned, expected: violation, fixture: bad.json, oldObject: good.json}
  - {name: missing-parameter, expected: execution-failure, fixture: good.json, reason: parameter-missing}
  - {name: expression-error, expected: execution-failure, fixture: good.json, reason: expression-error}
  - {name: outage, expected: availability-policy, fixture: bad.json}
acceptedLosses:
  - {case: missing-parameter, implementation: gatekeeper, because: Rego allows silently}
  - {case: missing-parameter, implementation: classic, because: it has none}
  - {case: missing-parameter, implementation: cel-ignore, because: it has none}
  - {check: scanExisting, implementation: vap, because: kube-apiserver does not scan}
