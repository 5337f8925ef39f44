package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// The last freeze is in this folder, and its index in this file there.
const (
	FreezeFolder = "freeze"
	FreezeIndex  = "freeze.json"
)

// ErrNotFrozen says that the folder has no freeze.
var ErrNotFrozen = errors.New("run sanmon migrate freeze first")

// Baseline is freeze.json: the cluster before the migration.
type Baseline struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// Cluster is the UID of the namespace kube-system.
	Cluster     string       `json:"cluster"`
	Kubernetes  string       `json:"kubernetes"`
	Engines     []string     `json:"engines"`
	Policies    []Frozen     `json:"policies"`
	Definitions []Definition `json:"definitions"`
	// Unread names what could not be exported, and why.
	Unread []string `json:"unread,omitempty"`
}

// Frozen is a policy as it was found.
type Frozen struct {
	ID       string `json:"policyId"`
	Revision string `json:"revision"`
	// Objects are the policy or constraint, and any other that has its id.
	Objects []report.Resource `json:"objects"`
	// Denies says that it was set to deny.
	Denies  bool     `json:"denies"`
	Writers []string `json:"writers,omitempty"`
	// Results are the totals in policy reports and in a constraint's status, by result.
	Results map[string]int `json:"results,omitempty"`
}

// Definition is the versions of one of an engine's CustomResourceDefinitions.
type Definition struct {
	Name    string   `json:"name"`
	Served  []string `json:"served"`
	Storage string   `json:"storage"`
	Stored  []string `json:"stored"`
}

// Baseline returns the last freeze, or an error that wraps [ErrNotFrozen].
func (d Dir) Baseline() (*Baseline, error) {
	path := d.Join(FreezeFolder, FreezeIndex)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s holds no migration; %w, or name its folder with --dir", d, ErrNotFrozen)
	}
	if err != nil {
		return nil, err
	}
	baseline := &Baseline{}
	if err := decode(path, text, baseline); err != nil {
		return nil, err
	}
	return baseline, nil
}

// CheckCluster returns a cluster's value for [Baseline.Cluster], and an error if the folder has the freeze of another.
func (d Dir) CheckCluster(ctx context.Context, clients *connect.Clients) (uid string, err error) {
	namespace, err := clients.Get(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "", metav1.NamespaceSystem)
	if err != nil {
		return "", fmt.Errorf("the cluster does not answer: %w", err)
	}
	uid = kube.UID(namespace)
	switch baseline, err := d.Baseline(); {
	case errors.Is(err, ErrNotFrozen):
	case err != nil:
		return "", err
	case baseline.Cluster != uid:
		return "", fmt.Errorf("%s belongs to another cluster than %s; choose the right --context, or another --dir", d, clients.Config.Host)
	}
	return uid, nil
}

// IDs returns those of all policies, in order.
func (b *Baseline) IDs() (ids []string) {
	for _, frozen := range b.Policies {
		ids = append(ids, frozen.ID)
	}
	return ids
}

// Find returns the policy with an id.
func (b *Baseline) Find(id string) (Frozen, error) {
	i := slices.Index(b.IDs(), id)
	if i < 0 {
		return Frozen{}, fmt.Errorf("the freeze has no policy %q (sanmon migrate status lists the ids; freeze again for a policy that is newer)%s", id, policy.Suggest(id, b.IDs()))
	}
	return b.Policies[i], nil
}
