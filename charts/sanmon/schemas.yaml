# What the definitions know of a spec: the defaults that Kyverno's own would store, and the fields without
# which those refuse it. Every other field is kept, and the server checks it. kinds.yaml says which kind has which.
parts:
  - &open {type: object, x-kubernetes-preserve-unknown-fields: true}
  - &on {type: boolean, default: true}
  - &off {type: boolean, default: false}
  - &switchedOn {<<: *open, properties: {enabled: *on}}
  - &switchedOff {<<: *open, properties: {enabled: *off}}
  - &named {type: array, items: {<<: *open, required: [expression, name]}}
  - &expressions {type: array, items: {<<: *open, required: [expression]}}
  - &annotations {type: array, items: {<<: *open, required: [key, valueExpression]}}
  - &pairs {type: array, items: {<<: *open, required: [key, value]}}
  - &method {type: string, default: GET, enum: [GET, POST]}
  - &service {<<: *open, required: [url], properties: {headers: *pairs}}
  - &context
    type: array
    items:
      <<: *open
      required: [name]
      properties:
        apiCall: {<<: *open, properties: {method: *method, data: *pairs, service: *service}}
        configMap: {<<: *open, required: [name]}
        globalReference: {<<: *open, required: [name]}
        imageRegistry: {<<: *open, required: [reference]}
  - &withContext {type: array, items: {<<: *open, properties: {context: *context}}}

specs:
  classic:
    <<: *open
    properties:
      admission: *on
      background: *on
      emitWarning: *off
      validationFailureAction: {type: string, default: Audit, enum: [audit, enforce, Audit, Enforce]}
      webhookConfiguration: {<<: *open, properties: {matchConditions: *named}}
      rules:
        type: array
        items:
          <<: *open
          required: [match, name]
          properties:
            name: {type: string, maxLength: 63}
            skipBackgroundRequests: *on
            context: *context
            celPreconditions: *named
            generate: {<<: *open, properties: {foreach: *withContext}}
            mutate: {<<: *open, properties: {foreach: *withContext, targets: *withContext}}
            validate:
              <<: *open
              properties:
                allowExistingViolations: *on
                failureAction: {type: string, enum: [Audit, Enforce]}
                foreach: *withContext
                cel: {<<: *open, properties: {generate: *off, expressions: *expressions, variables: *named, auditAnnotations: *annotations}}
            verifyImages:
              type: array
              items: {<<: *open, properties: {mutateDigest: *on, verifyDigest: *on, required: *on, useCache: *on}}

  exception:
    <<: *open
    required: [exceptions, match]
    properties:
      exceptions: {type: array, items: {<<: *open, required: [policyName, ruleNames]}}
      podSecurity: {type: array, items: {<<: *open, required: [controlName]}}

  global:
    <<: *open
    properties:
      kubernetesResource: {<<: *open, required: [resource, version]}
      projections: {type: array, items: {<<: *open, required: [jmesPath, name]}}
      apiCall:
        <<: *open
        properties:
          method: *method
          data: *pairs
          service: *service
          refreshInterval: {type: string, default: 10m}
          retryLimit: {type: integer, default: 3, minimum: 1}

  validating:
    <<: *open
    properties:
      matchConditions: *named
      variables: *named
      validations: *expressions
      auditAnnotations: *annotations
      evaluation: {<<: *open, properties: {admission: *switchedOn, background: *switchedOn}}

  mutating:
    <<: *open
    properties:
      matchConditions: *named
      targetMatchConditions: *named
      variables: *named
      auditAnnotations: *annotations
      mutations: {type: array, items: {<<: *open, required: [patchType]}}
      evaluation: {<<: *open, properties: {admission: *switchedOn, background: *switchedOn, mutateExisting: *switchedOff, skipBackgroundRequests: *on}}

  generating:
    <<: *open
    required: [generate]
    properties:
      matchConditions: *named
      variables: *named
      auditAnnotations: *annotations
      generate:
        type: array
        minItems: 1
        items: {<<: *open, properties: {template: {<<: *open, required: [value], properties: {interpolate: {type: string, default: none}}}}}
      evaluation:
        <<: *open
        properties:
          admission: *switchedOn
          generateExisting: *switchedOff
          synchronize: *switchedOff
          orphanDownstreamOnPolicyDelete: *switchedOff
          skipBackgroundRequests: *on

  celException:
    <<: *open
    required: [policyRefs]
    properties:
      policyRefs: {type: array, items: {<<: *open, required: [kind, name]}}
      matchConditions: *named
      reportResult: {type: string, default: skip}
