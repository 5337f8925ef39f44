package scope

import (
	_ "crypto/sha256" // A digest parses only if its algorithm is linked in.
	_ "crypto/sha512"
	"fmt"
	"path"
	"reflect"
	"strings"

	"github.com/distribution/reference"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const defaultRegistry = "docker.io"

// imageCache keeps the variable images for the object that it was last asked about.
type imageCache struct {
	object, images doc.Object
	err            error
}

func (c *imageCache) of(object doc.Object) (any, bool, error) {
	if reflect.ValueOf(object).UnsafePointer() != reflect.ValueOf(c.object).UnsafePointer() {
		c.object = object
		c.images, c.err = imagesOf(object)
	}
	return doc.OrNull(c.images), len(c.images) > 0, c.err
}

func podSpecPath(kind string) doc.Path {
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

// imagesOf describes each container's image, by the container's list and name.
func imagesOf(object doc.Object) (doc.Object, error) {
	podSpec := podSpecPath(kube.KindOf(object).Kind)
	if podSpec == nil {
		return nil, nil
	}
	images := doc.Object{}
	for _, list := range []string{"initContainers", "containers", "ephemeralContainers"} {
		byName := doc.Object{}
		for i, container := range doc.Get[[]any](object, podSpec.Child(list)...) {
			image := doc.Get[string](container, "image")
			if strings.TrimSpace(image) == "" {
				continue
			}
			described, err := describeImage(image)
			if err != nil {
				return nil, fmt.Errorf("invalid image '%s' (%w)", image, err)
			}
			described["jsonPointer"] = podSpec.Child(list).Index(i).Child("image").Pointer()
			byName[doc.Get[string](container, "name")] = described
		}
		if len(byName) > 0 {
			images[list] = byName
		}
	}
	return images, nil
}

// describeImage adds the default registry, but unlike Docker no library/.
func describeImage(image string) (doc.Object, error) {
	first, _, hasSlash := strings.Cut(image, "/")
	if !hasSlash || !strings.ContainsAny(first, ".:") && first != "localhost" && first == strings.ToLower(first) {
		image = defaultRegistry + "/" + image
	}
	parsed, err := reference.Parse(image)
	if err != nil {
		return nil, fmt.Errorf("bad image: %s: %w", image, err)
	}
	named, isNamed := parsed.(reference.Named)
	if !isNamed {
		return nil, fmt.Errorf("bad image: %s: it has no name", image)
	}
	described := doc.Object{"registry": reference.Domain(named), "path": reference.Path(named), "name": path.Base(named.Name())}
	tag := ""
	digested, hasDigest := parsed.(reference.Digested)
	if tagged, hasTag := parsed.(reference.Tagged); hasTag {
		tag = tagged.Tag()
	} else if !hasDigest {
		tag = "latest"
	}
	if tag != "" {
		described["tag"] = tag
	}
	described["referenceWithTag"] = named.Name() + ":" + tag
	described["reference"] = described["referenceWithTag"]
	if hasDigest {
		described["digest"] = digested.Digest().String()
		described["reference"] = named.Name() + "@" + digested.Digest().String()
	}
	return described, nil
}
