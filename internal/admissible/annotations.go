package admissible

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

const appArmorPrefix = corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix

// completeAnnotatedContainers provides the containers that AppArmor annotations name.
func completeAnnotatedContainers(pod doc.Object, _ *schema.Node) {
	spec := doc.Get[doc.Object](pod, "spec")
	for _, key := range sortedKeys(doc.Object(kube.Annotations(pod))) {
		if name, ok := strings.CutPrefix(key, appArmorPrefix); ok && find(containersOf(spec), "name", name) == nil {
			refer([]doc.Object{{"name": name}}, spec, "containers")
		}
	}
}

func checkPodAnnotations(pod doc.Object) error {
	annotations := kube.Annotations(pod)
	for _, key := range sortedKeys(doc.Object(annotations)) {
		if err := checkPodAnnotation(key, annotations.Get(key), doc.Get[doc.Object](pod, "spec")); err != nil {
			return fmt.Errorf("the annotation %s: %w", key, err)
		}
	}
	return nil
}

func checkPodAnnotation(key, value string, spec doc.Object) error {
	if name, ok := strings.CutPrefix(key, appArmorPrefix); ok {
		container := find(containersOf(spec), "name", name)
		if container == nil {
			return errors.New("names no container")
		}
		field := doc.Get[doc.Object](container, "securityContext", "appArmorProfile")
		if field == nil {
			field = doc.Get[doc.Object](spec, "securityContext", "appArmorProfile")
		}
		if value == "" && field == nil {
			return nil
		}
		return cmp.Or(demand(doc.Get[string](spec, "os", "name") != "windows", "is not for Windows"), checkProfile(value, field))
	}
	if name, ok := strings.CutPrefix(key, corev1.SeccompContainerAnnotationKeyPrefix); ok {
		return checkSeccomp(value, find(containersOf(spec), "name", name))
	}
	switch key {
	case corev1.SeccompPodAnnotationKey:
		return checkSeccomp(value, spec)
	case corev1.PodDeletionCost:
		cost, err := strconv.ParseInt(value, 10, 32)
		return demand(err == nil && strconv.FormatInt(cost, 10) == value, "must be a 32-bit integer")
	case corev1.MirrorPodAnnotationKey, corev1.TolerationsAnnotationKey:
		return errors.New("its rules are not known")
	}
	return nil
}

func checkSeccomp(value string, owner doc.Object) error {
	if value == corev1.DeprecatedSeccompProfileDockerDefault {
		value = corev1.SeccompProfileRuntimeDefault
	}
	if file, ok := strings.CutPrefix(value, "localhost/"); ok {
		if err := schema.Formatted("relativePath").Check(file); err != nil {
			return err
		}
	}
	return checkProfile(value, doc.Get[doc.Object](owner, "securityContext", "seccompProfile"))
}

// checkProfile checks an annotation's AppArmor or seccomp profile, which a field, if there is one, must repeat.
func checkProfile(value string, field doc.Object) error {
	var meant doc.Object
	switch file, local := strings.CutPrefix(value, "localhost/"); {
	case local:
		meant = doc.Object{"type": "Localhost", "localhostProfile": file}
	case value == "runtime/default":
		meant = doc.Object{"type": "RuntimeDefault"}
	case value == "unconfined":
		meant = doc.Object{"type": "Unconfined"}
	default:
		return fmt.Errorf("%q: must be runtime/default, unconfined or localhost/NAME", value)
	}
	return demand(field == nil || doc.Equal(field, meant), "must agree with the profile in securityContext")
}
