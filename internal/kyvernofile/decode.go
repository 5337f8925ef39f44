// Package kyvernofile reads the files with which Kyverno's command line stands in
// for a cluster: values, user info and context.
package kyvernofile

import (
	"encoding/json"
	"fmt"

	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// Header is the fields that each of the files may have. Older files have none of them.
type Header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   Object `json:"metadata"`
}

// Object is a free-form object whose integers stay integers when it is decoded.
type Object doc.Object

// UnmarshalJSON implements [json.Unmarshaler].
func (o *Object) UnmarshalJSON(data []byte) error {
	value, err := doc.Decode(string(data))
	object, ok := value.(doc.Object)
	if err == nil && !ok && value != nil {
		return fmt.Errorf("expected an object, found %s", doc.TypeName(value))
	}
	*o = object
	return err
}

// Plain returns objects as trees.
func Plain(objects []Object) []doc.Object {
	plain := make([]doc.Object, len(objects))
	for i, object := range objects {
		plain[i] = object
	}
	return plain
}

// Decode fills a struct as Kyverno's command line does: an unknown field is an error,
// but the case of a name does not matter and a number or boolean may stand for a string.
func Decode(document manifest.Document, target any) error {
	if document.Repeated != nil {
		return *document.Repeated
	}
	source := document.Source
	if source.Object == nil {
		return policy.Diagnostic{Location: source.Location, Message: "expected an object, found " + doc.TypeName(document.Value)}
	}
	encoded, err := json.Marshal(source.Object)
	if err == nil {
		err = yaml.UnmarshalStrict(encoded, target)
	}
	if err == nil {
		return nil
	}
	// The stricter decoder knows lines and suggests spellings.
	var build policy.Build
	if !build.Decode(source, nil, target) {
		return build.Err()
	}
	return policy.Diagnostic{Location: source.Location, Message: err.Error()}
}

// ReadInto is [Decode] on the first document of a file. An empty file changes nothing.
func ReadInto(file string, target any) error {
	documents, err := manifest.ParseFile(file)
	if err != nil || len(documents) == 0 {
		return err
	}
	return Decode(documents[0], target)
}
