package migrate

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/owner"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
)

// generatedByRules returns the objects that Kyverno's generate rules have made, of whatever kind.
func (r *run) generatedByRules(ctx context.Context) (objects []doc.Object) {
	if !slices.ContainsFunc(r.cluster.All.Rules(), func(rule *policy.Rule) bool { return dutyOf(rule) == generation }) {
		return nil
	}
	objects, err := r.labelled(ctx, owner.GeneratedLabel)
	r.optional("some generated objects", err)
	return objects
}

// labelled returns the objects of any kind that a selector finds, and the last failure to list a kind.
func (r *run) labelled(ctx context.Context, selector string) (objects []doc.Object, failure error) {
	for _, stored := range r.cluster.API.Stored {
		if stored.Resource == "events" || stored.Resource == "updaterequests" {
			continue
		}
		list, err := r.Clients.Dynamic.Resource(inspect.Resource(stored)).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			failure = err
			continue
		}
		for _, item := range list.Items {
			objects = append(objects, item.Object)
		}
	}
	return objects, failure
}

// exportHelmValues writes the values of the releases that hold some objects, with what looks secret hidden.
func (r *run) exportHelmValues(ctx context.Context, folder string, objects []doc.Object) error {
	done := map[string]bool{}
	for _, object := range objects {
		namespace, name := owner.Release(object)
		if name == "" || done[namespace+"/"+name] {
			continue
		}
		done[namespace+"/"+name] = true
		release, err := r.helmRelease(ctx, namespace, name)
		if r.optional("the values of the Helm release "+name+", which holds "+census.ResourceOf(object).String(), err); err != nil {
			continue
		}
		values := evidence.NewRedactor().Object(doc.Object{"values": doc.Get[doc.Object](release, "config")})
		chart := doc.Get[doc.Object](release, "chart", "metadata")
		values["chart"], values["version"], values["appVersion"] = chart["name"], chart["version"], chart["appVersion"]
		if err := state.WriteObjects(filepath.Join(folder, "helm", state.FileName(namespace)+"."+state.FileName(name)+".yaml"), []doc.Object{values}); err != nil {
			return err
		}
	}
	return nil
}

// helmRelease reads the deployed revision from its Secret, which has it as gzipped JSON in base64.
func (r *run) helmRelease(ctx context.Context, namespace, name string) (any, error) {
	secrets, err := r.Clients.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status=deployed,name=" + name})
	if err != nil {
		return nil, err
	}
	if len(secrets.Items) == 0 {
		return nil, errors.New("no Secret has a deployed revision of it")
	}
	data := []byte(doc.Get[string](secrets.Items[0].Object, "data", "release"))
	// Once as any Secret's data, and once by Helm.
	for range 2 {
		if data, err = base64.StdEncoding.AppendDecode(nil, data); err != nil {
			return nil, err
		}
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	text, err := manifest.ReadAll(name, reader)
	if err != nil {
		return nil, err
	}
	return doc.Decode(string(text))
}
