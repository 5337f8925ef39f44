package admissible

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

func containersOf(spec doc.Object) []doc.Object {
	return objects(spec, "containers", "initContainers", "ephemeralContainers")
}

func hostProcess(owner doc.Object) any {
	return doc.Get[any](owner, "securityContext", "windowsOptions", "hostProcess")
}

func completePodSpec(spec doc.Object, node *schema.Node) {
	containers, container := containersOf(spec), node.Fields["containers"].Element
	distinguish(containers, "name", container)
	completeVolumes(spec, containers, node.Fields["volumes"].Element)

	var ports []doc.Object
	route{{"containers", "initContainers"}, {"ports"}}.each(spec, func(port doc.Object) {
		if number, ok := port["hostPort"].(int64); ok && number != 0 && spec["hostNetwork"] == true {
			fill(port, "containerPort", number)
		}
		ports = append(ports, port)
	})
	distinguish(ports, "containerPort", container.Fields["ports"].Element)

	everyHostProcess := hostProcess(spec) == nil && slices.ContainsFunc(containers, func(c doc.Object) bool { return hostProcess(c) == true })
	for _, c := range containers {
		if everyHostProcess {
			fill(child(c, "securityContext", "windowsOptions"), "hostProcess", true)
		}
		refer(objects(doc.Get[doc.Object](c, "resources"), "claims"), spec, "resourceClaims")
	}
	distinguish(objects(spec, "topologySpreadConstraints"), "topologyKey", node.Fields["topologySpreadConstraints"].Element)
}

func completeVolumes(spec doc.Object, containers []doc.Object, volume *schema.Node) {
	for _, container := range containers {
		refer(objects(container, "volumeMounts"), spec, "volumes")
		for _, device := range objects(container, "volumeDevices") {
			fill(device, "name", "device")
			refer([]doc.Object{device}, spec, "volumes")
			if source := find(objects(spec, "volumes"), "name", device["name"]); len(source) == 1 {
				child(source, "persistentVolumeClaim")
			}
		}
	}
	distinguish(objects(spec, "volumes"), "name", volume)
}

// refer sees to it that each reference names an element of owner's list. One without a
// name gets the first element's; a name without an element goes to one that lacks a name.
func refer(references []doc.Object, owner doc.Object, key string) {
	for _, reference := range references {
		targets := objects(owner, key)
		if len(targets) > 0 && targets[0]["name"] != nil {
			fill(reference, "name", targets[0]["name"])
		}
		fill(reference, "name", exampleName)
		name, _ := reference["name"].(string)
		if name == "" || find(targets, "name", name) != nil {
			continue
		}
		if i := slices.IndexFunc(targets, func(target doc.Object) bool { _, named := target["name"]; return !named }); i >= 0 {
			targets[i]["name"] = name
		} else {
			extend(owner, key, doc.Object{"name": name})
		}
	}
}

func checkPod(pod doc.Object) error {
	class := doc.Get[string](pod, "spec", "priorityClassName")
	return cmp.Or(checkPodAnnotations(pod),
		demand(!strings.HasPrefix(class, reservedClassPrefix) || oneOf(class, "system-node-critical", "system-cluster-critical"),
			"spec.priorityClassName: no class can have this name"))
}

func checkPodSpec(spec doc.Object) error {
	containers := containersOf(spec)
	for _, container := range containers {
		if err := checkContainerInPod(container, spec); err != nil {
			return fmt.Errorf("container %q: %w", container["name"], err)
		}
	}
	return cmp.Or(
		demand(!repeated(containers, "name"), "two containers have the same name"),
		demand(!repeated(objects(spec, "topologySpreadConstraints"), "topologyKey", "whenUnsatisfiable"), "two topologySpreadConstraints are of one sort"),
		demand(len(doc.Get[[]any](spec, "dnsConfig", "nameservers")) <= 3, "dnsConfig has more than three nameservers"),
		checkHostPorts(spec, objects(spec, "containers")...),
		checkHostProcess(spec, containers),
		checkSysctls(spec),
		checkResources(doc.Object{"limits": spec["overhead"]}),
		checkPodResources(spec))
}

func checkContainerInPod(container, spec doc.Object) error {
	volumes, mounts, devices := objects(spec, "volumes"), objects(container, "volumeMounts"), objects(container, "volumeDevices")
	for _, mount := range mounts {
		if find(volumes, "name", mount["name"]) == nil {
			return fmt.Errorf("mounts the volume %q, which the Pod lacks", mount["name"])
		}
	}
	for _, device := range devices {
		if volume := find(volumes, "name", device["name"]); volume["persistentVolumeClaim"] == nil && volume["ephemeral"] == nil {
			return fmt.Errorf("the device %q needs a volume that is a claim", device["name"])
		}
		if find(mounts, "name", device["name"]) != nil || find(mounts, "mountPath", device["devicePath"]) != nil || repeated(devices, "name") {
			return fmt.Errorf("the name or the path of the device %q is taken", device["name"])
		}
	}
	for _, claim := range objects(doc.Get[doc.Object](container, "resources"), "claims") {
		if find(objects(spec, "resourceClaims"), "name", claim["name"]) == nil {
			return fmt.Errorf("uses the resource claim %q, which the Pod lacks", claim["name"])
		}
	}
	if target := container["targetContainerName"]; target != nil && find(objects(spec, "containers", "initContainers"), "name", target) == nil {
		return fmt.Errorf("targets the container %q, which the Pod lacks", target)
	}
	return checkHostPorts(spec, container)
}

// checkHostPorts checks containers that run at the same time.
func checkHostPorts(spec doc.Object, containers ...doc.Object) error {
	var claimed []doc.Object
	for _, container := range containers {
		for _, port := range objects(container, "ports") {
			if port["hostPort"] == nil {
				continue
			}
			if spec["hostNetwork"] == true && port["hostPort"] != port["containerPort"] {
				return errors.New("hostPort must equal containerPort, given hostNetwork")
			}
			claimed = append(claimed, port)
		}
	}
	return demand(!repeated(claimed, "hostPort", "protocol", "hostIP"), "a hostPort is used twice")
}

func checkHostProcess(spec doc.Object, containers []doc.Object) error {
	wanted := cmp.Or(hostProcess(spec), hostProcess(containers[0])) == true
	for _, container := range containers {
		if (cmp.Or(hostProcess(container), hostProcess(spec)) == true) != wanted {
			return errors.New("hostProcess must be the same for the Pod and all its containers")
		}
	}
	return nil
}

func checkSysctls(spec doc.Object) error {
	for _, sysctl := range objects(doc.Get[doc.Object](spec, "securityContext"), "sysctls") {
		name := strings.ReplaceAll(doc.Get[string](sysctl, "name"), "/", ".")
		if spec["hostNetwork"] == true && hasPrefix(name, "net") || spec["hostIPC"] == true && hasPrefix(name, "kernel.sem", "kernel.shm", "kernel.msg", "fs.mqueue") {
			return fmt.Errorf("the sysctl %s is of a namespace that the Pod shares with its host", name)
		}
	}
	return nil
}

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func checkProjectedPaths(projected doc.Object) error {
	var files []doc.Object
	route{{"sources"}, {"secret", "configMap", "downwardAPI"}, {"items"}}.each(projected, func(file doc.Object) { files = append(files, file) })
	return demand(!repeated(files, "path"), "two files have the same path")
}

func checkComparison(requirement doc.Object) error {
	return demand(!oneOf(requirement["operator"], "Gt", "Lt") || len(doc.Get[[]any](requirement, "values")) == 1, "Gt and Lt take one value")
}

// checkLabelKeys refuses a key that is named twice, since the server merges the keys into the selector.
func checkLabelKeys(term doc.Object) error {
	selector := doc.Get[doc.Object](term, "labelSelector")
	keys := slices.Concat(doc.Get[[]any](term, "matchLabelKeys"), doc.Get[[]any](term, "mismatchLabelKeys"))
	for i, key := range keys {
		_, matched := doc.Lookup(selector, "matchLabels", fmt.Sprint(key))
		if matched || find(objects(selector, "matchExpressions"), "key", key) != nil || slices.Contains(keys[:i], key) {
			return fmt.Errorf("the label %q is selected twice", key)
		}
	}
	return nil
}
