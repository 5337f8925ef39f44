package reports

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/report"
)

// API is the group in which reports are written.
type API string

// The two groups. Their reports differ only in name.
const (
	WorkingGroup API = "wgpolicyk8s.io"
	OpenReports  API = "openreports.io"
)

// manager is the value of [names.ManagedByLabel] by which dashboards and scripts select reports.
const manager = "kyverno"

func (a API) kind(namespaced bool) (schema.GroupVersionResource, string) {
	version, kind := "v1alpha2", "PolicyReport"
	if a == OpenReports {
		version, kind = "v1alpha1", "Report"
	}
	if !namespaced {
		kind = "Cluster" + kind
	}
	return schema.GroupVersionResource{Group: string(a), Version: version, Resource: strings.ToLower(kind) + "s"}, kind
}

// reportable is false of reports, which would breed, and of Events, which cannot own anything.
func reportable(object report.Resource) bool {
	kind := kindOf(object)
	return !names.HoldsResults(kind.Group) && kind != schema.GroupKind{Kind: "Event"}
}

func kindOf(object report.Resource) schema.GroupKind {
	return schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).GroupKind()
}

// document is a report. Its name is the UID of the object that it is about, and that owns it.
type document struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Scope    report.Resource   `json:"scope"`
	Results  []Result          `json:"results"`
	Summary  map[Grade]int     `json:"summary"`
}

func (a API) newDocument(object report.Resource) *document {
	resource, kind := a.kind(object.Namespace != "")
	return &document{
		TypeMeta: metav1.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: kind}, Scope: object,
		Metadata: metav1.ObjectMeta{
			Name: object.UID, Namespace: object.Namespace, Labels: map[string]string{names.ManagedByLabel: manager},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: object.APIVersion, Kind: object.Kind, Name: object.Name, UID: types.UID(object.UID)}},
		},
	}
}

func (d *document) fill(results []Result, l ledger) {
	metav1.SetMetaDataAnnotation(&d.Metadata, ledgerAnnotation, string(l))
	d.Results, d.Summary, d.Metadata.ManagedFields = results, map[Grade]int{Pass: 0, Fail: 0, Warn: 0, Error: 0, Skip: 0}, nil
	for _, r := range results {
		d.Summary[r.Result]++
	}
}

// read returns the report about an object, or a new one if there is none.
func (s *Store) read(ctx context.Context, object report.Resource) (*document, error) {
	resource, _ := s.API.kind(object.Namespace != "")
	answer := s.Clients.REST.Get().AbsPath(connect.Path(resource, object.Namespace), object.UID).Do(ctx)
	if err := answer.Error(); apierrors.IsNotFound(err) {
		return s.API.newDocument(object), nil
	} else if err != nil {
		return nil, err
	}
	text, _ := answer.Raw() // The error is the one above.
	stored := &document{}
	return stored, json.Unmarshal(text, stored)
}

// write creates, updates or, if it has no results, deletes exactly the version that was read.
func (s *Store) write(ctx context.Context, d *document) error {
	resource, _ := s.API.kind(d.Metadata.Namespace != "")
	verb, method, name, body := "update", http.MethodPut, d.Metadata.Name, any(d)
	switch version := d.Metadata.ResourceVersion; {
	case version == "":
		verb, method, name = "create", http.MethodPost, ""
	case len(d.Results) == 0:
		verb, method, body = "delete", http.MethodDelete, metav1.NewRVDeletionPrecondition(version)
	}
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	s.Writes.WithLabelValues(verb).Inc()
	return s.Clients.REST.Verb(method).AbsPath(connect.Path(resource, d.Metadata.Namespace), name).
		SetHeader("Content-Type", "application/json").Body(text).Do(ctx).Error()
}
