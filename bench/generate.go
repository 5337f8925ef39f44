package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// generatedWorkload is 500 seeded Pods, of which every fifth breaks one policy of the project's own sets.
func generatedWorkload() (*workload, error) {
	sets, err := readSets(ownSets)
	if err != nil {
		return nil, err
	}
	w := &workload{}
	for _, set := range sets {
		w.sets = append(w.sets, set)
		if set.isGatekeeper() {
			w.sets = append(w.sets, policySet{name: "gatekeeper-rego", objects: withoutCEL(set.objects)})
		}
	}
	const teams = 5
	for i := range teams {
		w.namespaces = append(w.namespaces, doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": fmt.Sprint("team-", i)}})
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 500 {
		pod, allowed := goodPod(random, fmt.Sprint("web-", i), fmt.Sprint("team-", random.IntN(teams))), i%5 != 4
		if !allowed {
			pod = breakPod(random, pod)
		}
		w.reviews = append(w.reviews, reviewOf(pod, "pods", allowed))
	}
	return w, nil
}

func withoutCEL(objects []doc.Object) []doc.Object {
	stripped := make([]doc.Object, len(objects))
	for i, object := range objects {
		stripped[i] = doc.Delete(object, doc.Path{"spec", "targets", "0", "code"})
	}
	return stripped
}

func goodPod(random *rand.Rand, name, namespace string) doc.Object {
	containers := func(role string, count int) []any {
		list := make([]any, count)
		for i := range list {
			list[i] = goodContainer(random, fmt.Sprint(role, "-", i))
		}
		return list
	}
	spec := doc.Object{
		"containers": containers("app", 1+random.IntN(3)), "restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "serviceAccountName": "default",
		"volumes":         []any{doc.Object{"name": "settings", "configMap": doc.Object{"name": name, "defaultMode": int64(420)}}},
		"securityContext": doc.Object{"runAsNonRoot": true, "seccompProfile": doc.Object{"type": "RuntimeDefault"}},
	}
	if random.IntN(2) == 0 {
		spec["initContainers"] = containers("init", 1)
	}
	return doc.Object{
		"apiVersion": "v1", "kind": "Pod", "spec": spec, "status": doc.Object{"phase": "Pending"},
		"metadata": doc.Object{
			"name": name, "namespace": namespace, "labels": doc.Object{"app": name},
			"managedFields": []any{doc.Object{"manager": "bench", "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": doc.Object{"f:spec": ownedFields(spec)}}},
		},
	}
}

func goodContainer(random *rand.Rand, name string) doc.Object {
	variables := make([]any, 1+random.IntN(6))
	for i := range variables {
		variables[i] = doc.Object{"name": fmt.Sprint("SETTING_", i), "value": fmt.Sprint(random.Uint32())}
	}
	return doc.Object{
		"name": name, "image": fmt.Sprintf("registry.example.com/shop/%s:v1.%d", name, random.IntN(30)), "env": variables,
		"imagePullPolicy": "IfNotPresent", "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
		"resources":       doc.Object{"requests": doc.Object{"cpu": "100m", "memory": "64Mi"}, "limits": doc.Object{"memory": "256Mi"}},
		"volumeMounts":    []any{doc.Object{"name": "settings", "mountPath": "/etc/settings", "readOnly": true}},
		"securityContext": doc.Object{"allowPrivilegeEscalation": false, "capabilities": doc.Object{"drop": []any{"ALL"}}},
	}
}

// ownedFields has the size and shape of managedFields, which are a third of a real request.
func ownedFields(value any) doc.Object {
	fields := doc.Object{}
	switch value := value.(type) {
	case doc.Object:
		for key, child := range value {
			fields["f:"+key] = ownedFields(child)
		}
	case []any:
		for _, element := range value {
			if name := doc.Get[string](element, "name"); name != "" {
				fields[fmt.Sprintf(`k:{"name":%q}`, name)] = ownedFields(element)
			}
		}
	}
	return fields
}

func breakPod(random *rand.Rand, pod doc.Object) doc.Object {
	container := doc.Path{"spec", "containers", "0"}
	faults := []struct {
		path  doc.Path
		value any
	}{
		{doc.Path{"spec", "hostPID"}, true},
		{doc.Path{"spec", "volumes", "0"}, doc.Object{"name": "settings", "hostPath": doc.Object{"path": "/etc"}}},
		{container.Child("image"), "elsewhere.example.org/app:v1"},
		{container.Child("resources"), doc.Object{}},
		{container.Child("securityContext", "allowPrivilegeEscalation"), true},
		{container.Child("securityContext", "capabilities", "drop"), []any{"NET_RAW"}},
	}
	fault := faults[random.IntN(len(faults))]
	return doc.Set(pod, fault.path, fault.value)
}

// reviewOf returns the creation of object, with the header first, as kube-apiserver sends it.
func reviewOf(object doc.Object, resource string, allowed bool) review {
	kind := kube.KindOf(object)
	body := fmt.Appendf(nil, `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"00000000-0000-4000-8000-000000000000",`+
		`"kind":{"group":%[1]q,"version":%[2]q,"kind":%[3]q},"resource":{"group":%[1]q,"version":%[2]q,"resource":%[4]q},`+
		`"requestKind":{"group":%[1]q,"version":%[2]q,"kind":%[3]q},"requestResource":{"group":%[1]q,"version":%[2]q,"resource":%[4]q},`+
		`"name":%[5]q,"namespace":%[6]q,"operation":"CREATE","userInfo":{"username":"bench","groups":["system:authenticated"]},`+
		`"object":%[7]s,"oldObject":null,"dryRun":false,"options":{"kind":"CreateOptions","apiVersion":"meta.k8s.io/v1"}}}`,
		kind.Group, kind.Version, kind.Kind, resource, kube.Name(object), kube.Namespace(object), encode(object))
	return review{body: body, allowed: allowed}
}

func encode(object doc.Object) []byte {
	text, _ := json.Marshal(object) // A document tree always encodes.
	return text
}
