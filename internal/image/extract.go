package image

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Extractor says where one kind of object keeps images.
type Extractor struct {
	// Name is the list's name in the variable images.
	Name string
	// Path leads to the objects that hold them. A * stands for every element or field.
	Path doc.Path
	// Value is the image's field in such an object, and Key, if set, that of its name.
	Value, Key string
	// Convert, if set, turns the field's text into a reference.
	Convert func(text string) (string, error)
}

// Found is an image in an object.
type Found struct {
	Reference
	// Written is the text at Path.
	Written   string
	List, Key string
	Path      doc.Path
	// PullSecrets are the imagePullSecrets of the objects around it.
	PullSecrets []string
}

// PodSpecPath returns where a kind has its containers, or nil.
func PodSpecPath(kind string) doc.Path {
	switch kind {
	case "Pod":
		return doc.Path{"spec"}
	case "CronJob":
		return doc.Path{"spec", "jobTemplate", "spec", "template", "spec"}
	case "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet":
		return doc.Path{"spec", "template", "spec"}
	default:
		return nil
	}
}

// ContainerLists names the lists of a Pod that hold images.
func ContainerLists() []string {
	return []string{"initContainers", "containers", "ephemeralContainers"}
}

// Containers returns the images of an object of a built-in kind.
func Containers(kind string, object doc.Object) ([]Found, error) {
	podSpec := PodSpecPath(kind)
	if podSpec == nil {
		return nil, nil
	}
	var found []Found
	secrets := pullSecrets(doc.Get[doc.Object](object, podSpec...))
	for _, list := range ContainerLists() {
		e := Extractor{Name: list, Value: "image"}
		for i, container := range doc.Get[[]any](object, podSpec.Child(list)...) {
			if err := e.add(&found, container, podSpec.Child(list).Index(i), doc.Get[string](container, "name"), secrets); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

// Extract returns the images that extractors find, in a fixed order.
func Extract(extractors []Extractor, object doc.Object) ([]Found, error) {
	var found []Found
	for _, e := range extractors {
		if err := e.walk(&found, object, nil, nil); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (e Extractor) walk(found *[]Found, node any, at doc.Path, secrets []string) error {
	if node == nil {
		return nil
	}
	object, isObject := node.(doc.Object)
	if len(at) < len(e.Path) && e.Path[len(at)] == "*" {
		list, isList := node.([]any)
		if !isList && !isObject {
			return errors.New("invalid type")
		}
		var errs []error
		for i, element := range list {
			errs = append(errs, e.walk(found, element, at.Index(i), secrets))
		}
		for _, key := range slices.Sorted(maps.Keys(object)) {
			errs = append(errs, e.walk(found, object[key], at.Child(key), secrets))
		}
		return errors.Join(errs...)
	}
	if !isObject {
		return errors.New("invalid image config")
	}
	secrets = slices.Concat(secrets, pullSecrets(object))
	if len(at) < len(e.Path) {
		return e.walk(found, object[e.Path[len(at)]], at.Child(e.Path[len(at)]), secrets)
	}
	key, hasKey := object[e.Key].(string)
	if e.Key == "" {
		key = at.Child(e.Value).Pointer()
	} else if !hasKey {
		return errors.New("invalid key")
	}
	return e.add(found, object, at, key, secrets)
}

func (e Extractor) add(found *[]Found, holder any, at doc.Path, key string, secrets []string) (err error) {
	written := doc.Get[string](holder, e.Value)
	if strings.TrimSpace(written) == "" {
		return nil
	}
	text := written
	if e.Convert != nil {
		if text, err = e.Convert(written); err != nil {
			return err
		}
	}
	parsed, err := Parse(text)
	if err != nil {
		return fmt.Errorf("invalid image '%s' (%w)", text, err)
	}
	*found = append(*found, Found{Reference: parsed, Written: written, List: e.Name, Key: key, Path: at.Child(e.Value), PullSecrets: secrets})
	return nil
}

func pullSecrets(holder doc.Object) (names []string) {
	for _, secret := range doc.Get[[]any](holder, "imagePullSecrets") {
		if name := doc.Get[string](secret, "name"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Pinned returns the image's text with a digest.
func (f Found) Pinned(digest string) string { return f.Tagged() + "@" + digest }

// Variable returns the variable images: each image by its list and key.
func Variable(found []Found) doc.Object {
	images := doc.Object{}
	for _, f := range found {
		described := f.Variable()
		described["jsonPointer"] = f.Path.Pointer()
		doc.Branch(images, f.List)[f.Key] = described
	}
	return images
}
