package registration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

// kube-apiserver learns of a configuration through a watch, some time after it is stored.
// To find out which one it uses, the server asks it for a dry run of a Probe. The mutating
// webhook notes its epoch on the object, and the validating one refuses it with the lesser of the two.

const (
	probeAnnotation = names.Group + "/epoch"
	probeAnswer     = "a Probe is never stored; it came by "
)

// ErrProbeStopped says that kube-apiserver refused a probe on other grounds, such as
// a native policy or another product's webhook. It says nothing about the registration.
var ErrProbeStopped = errors.New("the probe was stopped on its way")

// EpochOf returns the epoch in a call's path, or 0.
func EpochOf(call *http.Request) uint64 { return parseEpoch(call.PathValue("epoch")) }

func parseEpoch(text string) uint64 {
	epoch, _ := strconv.ParseUint(text, 10, 64)
	return epoch
}

// MarkProbe answers on [MutatingProbePath].
func MarkProbe(call *http.Request, request *policy.Request) (webhook.Answer, error) {
	return webhook.Answer{Patched: doc.Set(request.Object, doc.Path{"metadata", "annotations", probeAnnotation}, call.PathValue("epoch"))}, nil
}

// AnswerProbe answers on [ProbePath].
func AnswerProbe(call *http.Request, request *policy.Request) (webhook.Answer, error) {
	epoch := min(EpochOf(call), parseEpoch(kube.Annotations(request.Object).Get(probeAnnotation)))
	return webhook.Answer{Denial: fmt.Errorf("%s%s/%d", probeAnswer, ProbePath, epoch)}, nil
}

// SendProbe asks for the dry run of a Probe, and returns why it was refused.
func SendProbe(ctx context.Context, clients *connect.Clients, name string) error {
	resource := schema.GroupVersionResource{Group: names.Group, Version: names.Version, Resource: "probes"}
	_, err := clients.Dynamic.Resource(resource).Create(ctx, &unstructured.Unstructured{Object: doc.Object{
		"apiVersion": resource.GroupVersion().String(), "kind": "Probe", "metadata": doc.Object{"name": name},
	}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// Probe returns the epoch that kube-apiserver uses, or 0. The error is nil only if it also reached a replica.
func Probe(ctx context.Context, clients *connect.Clients) (epoch uint64, err error) {
	if err = SendProbe(ctx, clients, "probe"); err == nil {
		return 0, errors.New("kube-apiserver does not call the webhooks yet")
	}
	// The error of a call that failed names the path too.
	if found := regexp.MustCompile(ProbePath + `/(\d+)`).FindStringSubmatch(err.Error()); found != nil {
		epoch = parseEpoch(found[1])
	} else if watch.IsRefusal(err) || apierrors.IsInvalid(err) || strings.Contains(err.Error(), "webhook") {
		return 0, fmt.Errorf("%w: %w", ErrProbeStopped, err)
	}
	if strings.Contains(err.Error(), probeAnswer) {
		return epoch, nil
	}
	return epoch, fmt.Errorf("probing the webhooks: %w", err)
}
