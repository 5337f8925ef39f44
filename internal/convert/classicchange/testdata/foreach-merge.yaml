apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: foreach-merge
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: each
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        foreach:
          - list: request.object.spec.containers
            preconditions:
              all: [{key: "{{ element.name }}", operator: NotEquals, value: proxy}]
            patchStrategicMerge:
              metadata:
                annotations: {"shop.example/{{ element.name }}": "{{ element.image }}"}
              spec:
                containers:
                  - name: "{{ element.name }}"
                    workingDir: /srv/{{ element.name }}
