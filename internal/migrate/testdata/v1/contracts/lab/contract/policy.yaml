# A draft by sanmon migrate record: what the old policy does today, right or wrong.
# Review it, and add what it must do beyond that: match, parameters, faults, scanExisting.
version: 1
policyId: "lab"
implementations:
  old:
    paths:
      - ../../../policies/lab/old.yaml
inventory:
  - ../inventory.yaml
cases:
  - name: allow-stored-deployment-1
    expected: allow
    fixture: allow-stored-deployment-1
  - name: no-owner-made-up-deployment-2
    expected: violation
    reason: no-owner
    fixture: no-owner-made-up-deployment-2
  - name: foreign-owner-made-up-deployment-3
    expected: violation
    reason: foreign-owner
    fixture: foreign-owner-made-up-deployment-3
