package policy

import (
	"cmp"
	"encoding/hex"
	"strconv"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// The annotations that give a policy an identity which outlives a rewrite.
const (
	IDAnnotation       = "sanmon.dev/policy-id"
	RevisionAnnotation = "sanmon.dev/revision"
)

// Location is a place in a file. Line 0 means the whole file.
type Location struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (l Location) String() string {
	if l.Line == 0 {
		return l.File
	}
	return l.File + ":" + strconv.Itoa(l.Line)
}

// Source is a document and where it was read.
type Source struct {
	Object   doc.Object
	Location Location
	// Lines returns the line of the field at a path, or of its nearest parent. It may be nil.
	Lines func(doc.Path) int
}

// At returns the location of the field at path.
func (s *Source) At(path doc.Path) Location {
	if s.Lines == nil {
		return s.Location
	}
	return Location{File: s.Location.File, Line: s.Lines(path)}
}

// NewPolicy returns the identity of the policy in source. The revision also covers
// the documents that shape it, such as a constraint's template.
func NewPolicy(source *Source, shapedBy ...*Source) *Policy {
	specs := []any{source.Object["spec"]}
	for _, other := range shapedBy {
		specs = append(specs, other.Object["spec"])
	}
	digest := doc.Hash(specs)
	annotations := kube.Annotations(source.Object)
	// A policy that was never stored has no creation time, and sorts first.
	created, _ := time.Parse(time.RFC3339, doc.Get[string](source.Object, "metadata", "creationTimestamp"))
	return &Policy{
		ID:          cmp.Or(annotations.Get(IDAnnotation), kube.Name(source.Object)),
		Revision:    cmp.Or(annotations.Get(RevisionAnnotation), hex.EncodeToString(digest[:6])),
		Kind:        kube.KindOf(source.Object).Kind,
		Namespace:   kube.Namespace(source.Object),
		Name:        kube.Name(source.Object),
		Annotations: annotations,
		Created:     created,
		Source:      source,
	}
}
