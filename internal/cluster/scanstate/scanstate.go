// Package scanstate is what a scan leaves in the cluster for others to read: a Lease with two annotations.
package scanstate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	summaryAnnotation = names.Group + "/scan-v1"
	addressAnnotation = names.Group + "/leader-address"
	// maxBytes is within the 256 KiB that all annotations may take.
	maxBytes = 200 << 10
)

// Summary is the last scan that finished.
type Summary struct {
	Started  time.Time     `json:"started"`
	Finished time.Time     `json:"finished"`
	Interval time.Duration `json:"intervalNanoseconds"`
	Objects  int           `json:"objects"`
	// Gaps has every policy that took part, as Kind.group/[namespace/]name, with the reasons why its scan was incomplete.
	Gaps map[string][]string `json:"policies"`
	// Omitted counts the policies for which there was no room.
	Omitted int `json:"omitted,omitempty"`
}

// Scans reports whether a policy is known to have taken part.
func (s *Summary) Scans(key string) bool {
	_, listed := s.Gaps[key]
	return listed
}

// Alive reports whether the next scan is not long overdue.
func (s *Summary) Alive(now time.Time) bool {
	return now.Sub(s.Finished) < 2*(s.Interval+s.Finished.Sub(s.Started))
}

// Read returns nil if no scan has finished in the cluster. namespace is Sanmon's.
func Read(ctx context.Context, clients *connect.Clients, namespace string) (*Summary, error) {
	text, err := annotation(ctx, clients, namespace, summaryAnnotation)
	if text == "" {
		return nil, err
	}
	var summary Summary
	if err := json.Unmarshal([]byte(text), &summary); err != nil {
		return nil, fmt.Errorf("the Lease %s/%s: %s: %w", namespace, names.ScanLease, summaryAnnotation, err)
	}
	return &summary, nil
}

// Write publishes summary.
func Write(ctx context.Context, clients *connect.Clients, namespace string, summary Summary) error {
	all, size := summary.Gaps, 0
	summary.Gaps = map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		gaps := append([]string{}, all[key]...)
		entry, _ := json.Marshal([]any{key, gaps}) // Strings always encode.
		if size += len(entry); size > maxBytes {
			summary.Omitted++
		} else {
			summary.Gaps[key] = gaps
		}
	}
	text, err := json.Marshal(summary)
	if err != nil {
		return err
	}
	return annotate(ctx, clients, namespace, summaryAnnotation, string(text))
}

// Leader returns the host and port at which the leader takes results.
func Leader(ctx context.Context, clients *connect.Clients, namespace string) (string, error) {
	address, err := annotation(ctx, clients, namespace, addressAnnotation)
	if address == "" && err == nil {
		err = errors.New("none has announced itself")
	}
	return address, err
}

// Announce makes address the answer of [Leader].
func Announce(ctx context.Context, clients *connect.Clients, namespace, address string) error {
	return annotate(ctx, clients, namespace, addressAnnotation, address)
}

func annotation(ctx context.Context, clients *connect.Clients, namespace, key string) (string, error) {
	lease, err := clients.Get(ctx, coordinationv1.SchemeGroupVersion.WithResource("leases"), namespace, names.ScanLease)
	return kube.Annotations(lease).Get(key), err
}

// annotate has a field manager for each key, so that one does not remove the other.
func annotate(ctx context.Context, clients *connect.Clients, namespace, key, value string) error {
	lease := doc.Object{"apiVersion": coordinationv1.SchemeGroupVersion.String(), "kind": "Lease", "metadata": doc.Object{
		"name": names.ScanLease, "labels": doc.Object{names.ManagedByLabel: names.Enforcing}, "annotations": doc.Object{key: value},
	}}
	_, err := clients.Dynamic.Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).Namespace(namespace).
		Apply(ctx, names.ScanLease, &unstructured.Unstructured{Object: lease}, metav1.ApplyOptions{FieldManager: key, Force: true})
	return err
}
