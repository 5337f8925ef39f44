package kyvernorun

import (
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// Reader reads objects as Kyverno's command line does, and collects warnings.
type Reader struct {
	Files manifest.Reader
	// Types tells which kinds have no namespace. Nil means the built-in ones.
	Types    *kube.Types
	Warnings []policy.Diagnostic
}

// Sources returns the documents at paths as they are written.
func (r *Reader) Sources(paths ...string) ([]*policy.Source, error) {
	for _, path := range paths {
		if IsRemote(path) {
			return nil, fmt.Errorf("%s: URLs and git repositories are not supported; download or clone first", path)
		}
	}
	r.Files.Lenient = true
	batch, err := r.Files.Read(paths...)
	r.Warnings = append(r.Warnings, batch.Warnings...)
	return batch.Sources, err
}

// IsRemote reports whether Kyverno's command line would fetch path.
func IsRemote(path string) bool {
	return strings.HasPrefix(path, "https://") || strings.HasPrefix(path, "http://")
}

// Objects is [Reader.Sources] and [Reader.Complete].
func (r *Reader) Objects(paths ...string) ([]doc.Object, error) {
	sources, err := r.Sources(paths...)
	return r.Complete(sources), err
}

// Complete returns the objects of freshly read sources. One that needs a namespace and has
// none is in "default", and labels, annotations and their like are empty where they were null.
func (r *Reader) Complete(sources []*policy.Source) []doc.Object {
	if r.Types == nil {
		r.Types = kube.NewTypes()
	}
	objects := make([]doc.Object, len(sources))
	for i, source := range sources {
		objects[i] = source.Object
		fillNullMaps(objects[i])
		// A guessed type has no versions. Kyverno takes every such kind to be namespaced.
		if kind := r.Types.ForKind(kube.KindOf(objects[i]).GroupKind()); kube.Namespace(objects[i]) == "" && (kind.Namespaced || kind.Versions == nil) {
			objects[i] = doc.Set(objects[i], doc.Path{"metadata", "namespace"}, "default")
		}
	}
	return objects
}

// WithoutExceptions drops the exceptions among policies, with a warning that says when they would count.
func (r *Reader) WithoutExceptions(policies []*policy.Source, unless string) []*policy.Source {
	return slices.DeleteFunc(policies, func(source *policy.Source) bool {
		if IsException(source.Object) {
			r.Warn(source.Location, "this exception counts only if "+unless)
		}
		return IsException(source.Object)
	})
}

// Warn adds a warning.
func (r *Reader) Warn(location policy.Location, message string) {
	r.Warnings = append(r.Warnings, policy.Diagnostic{Location: location, Message: message, Warning: true})
}

func fillNullMaps(value any) {
	switch value := value.(type) {
	case doc.Object:
		for key, field := range value {
			if field == nil && slices.Contains([]string{"annotations", "labels", "matchLabels", "nodeSelector", "data", "stringData"}, key) {
				value[key] = doc.Object{}
			}
			fillNullMaps(field)
		}
	case []any:
		for _, element := range value {
			fillNullMaps(element)
		}
	}
}

// Payload returns the object in a JSON or YAML file that need not be a Kubernetes object.
func Payload(file string) (doc.Object, error) {
	documents, err := manifest.ParseFile(file)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 || documents[0].Source.Object == nil {
		return nil, fmt.Errorf("%s: a JSON payload must be one object", file)
	}
	return documents[0].Source.Object, nil
}

// IsException reports whether object is a PolicyException of either family.
func IsException(object doc.Object) bool {
	kind := kube.KindOf(object)
	return kind.Kind == "PolicyException" && strings.HasSuffix(kind.Group, "kyverno.io")
}
