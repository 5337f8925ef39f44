// Package admission reads an AdmissionReview into a request.
package admission

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Group is the API group of AdmissionReview.
const Group = "admission.k8s.io"

// Review is a decoded AdmissionReview.
type Review struct {
	APIVersion string
	Request    *policy.Request
}

// Fields returns the part of a request's objects to decode. It may look only at
// the request's kinds, resources and namespace.
type Fields func(*policy.Request) *doc.Selection

// Decoder decodes reviews. The zero value is ready, and reusing it saves allocations.
type Decoder struct {
	json   doc.Decoder
	fields Fields
	// selectedFor is the header for which selection was chosen, if one was.
	selectedFor header
	selection   *doc.Selection
	selected    bool
}

// header is what decides which fields are decoded.
type header struct {
	kind, requestKind         schema.GroupVersionKind
	resource, requestResource schema.GroupVersionResource
	namespace                 string
}

func headerOf(r *policy.Request) header {
	return header{r.Kind, r.RequestKind, r.Resource, r.RequestResource, r.Namespace}
}

// Decode reads a review's JSON. With nil fields it decodes whole objects.
func (d *Decoder) Decode(text string, fields Fields) (Review, error) {
	d.json.Reset(text)
	d.fields, d.selected, d.selection = fields, false, nil
	var review Review
	var kind string
	d.json.Fields(func(key string) {
		switch key {
		case "apiVersion":
			review.APIVersion = d.json.Text()
		case "kind":
			kind = d.json.Text()
		case "request":
			review.Request = d.request()
		default:
			d.json.Skip()
		}
	})
	switch err := d.json.Close(); {
	case err != nil:
		return review, err
	case kind != "AdmissionReview" || review.APIVersion != Group+"/v1" && review.APIVersion != Group+"/v1beta1":
		return review, fmt.Errorf("expected an AdmissionReview of %s/v1, found kind %.64q of %.64q", Group, kind, review.APIVersion)
	case review.Request == nil:
		return review, errors.New("the AdmissionReview has no request")
	case d.selection != nil && (d.selectedFor != headerOf(review.Request) || review.Request.Kind.Kind == "" || review.Request.Resource.Resource == ""):
		// kube-apiserver sends a whole header first. Another sender made us choose the wrong fields.
		return d.Decode(text, nil)
	}
	return review, nil
}

func (d *Decoder) request() *policy.Request {
	if d.json.Null() {
		return nil
	}
	r := &policy.Request{}
	d.json.Fields(func(key string) {
		switch key {
		case "uid":
			r.UID = d.json.Text()
		case "kind":
			r.Kind.Group, r.Kind.Version, r.Kind.Kind = d.qualified("kind")
		case "requestKind":
			r.RequestKind.Group, r.RequestKind.Version, r.RequestKind.Kind = d.qualified("kind")
		case "resource":
			r.Resource.Group, r.Resource.Version, r.Resource.Resource = d.qualified("resource")
		case "requestResource":
			r.RequestResource.Group, r.RequestResource.Version, r.RequestResource.Resource = d.qualified("resource")
		case "subResource":
			r.SubResource = d.json.Text()
		case "requestSubResource":
			r.RequestSubResource = d.json.Text()
		case "name":
			r.Name = d.json.Text()
		case "namespace":
			r.Namespace = d.json.Text()
		case "operation":
			r.Operation = policy.Operation(d.json.Text())
		case "userInfo":
			d.user(&r.User)
		case "object":
			r.Object = d.json.Object(d.choose(r))
		case "oldObject":
			r.OldObject = d.json.Object(d.choose(r))
		case "dryRun":
			r.DryRun = d.json.Value(nil) == true
		case "options":
			r.Options = d.json.Object(nil)
		default:
			d.json.Skip()
		}
	})
	return r
}

func (d *Decoder) choose(request *policy.Request) *doc.Selection {
	if !d.selected && d.fields != nil {
		d.selected, d.selectedFor, d.selection = true, headerOf(request), d.fields(request)
	}
	return d.selection
}

// qualified reads {group, version, KEY}.
func (d *Decoder) qualified(nameKey string) (group, version, name string) {
	d.json.Fields(func(key string) {
		switch key {
		case "group":
			group = d.json.Text()
		case "version":
			version = d.json.Text()
		case nameKey:
			name = d.json.Text()
		default:
			d.json.Skip()
		}
	})
	return group, version, name
}

func (d *Decoder) user(user *authenticationv1.UserInfo) {
	d.json.Fields(func(key string) {
		switch key {
		case "username":
			user.Username = d.json.Text()
		case "uid":
			user.UID = d.json.Text()
		case "groups":
			user.Groups = d.texts()
		case "extra":
			user.Extra = map[string]authenticationv1.ExtraValue{}
			d.json.Fields(func(key string) { user.Extra[key] = d.texts() })
		default:
			d.json.Skip()
		}
	})
}

func (d *Decoder) texts() []string {
	var buffer [8]string
	texts := buffer[:0]
	d.json.Elements(func() { texts = append(texts, d.json.Text()) })
	return slices.Clone(texts)
}

// FromObject returns the request of an AdmissionReview that was read from a file.
func FromObject(review doc.Object) (*policy.Request, error) {
	text, err := json.Marshal(review)
	if err != nil {
		return nil, err
	}
	decoded, err := new(Decoder).Decode(string(text), nil)
	return decoded.Request, err
}

// IsReview reports whether object is an AdmissionReview.
func IsReview(object doc.Object) bool {
	kind := kube.KindOf(object)
	return kind.Group == Group && kind.Kind == "AdmissionReview"
}

// Complete puts request into world, and takes from its object what a hand-written review
// left out. It refuses a request that no rule could match, which would pass unchecked.
func Complete(request *policy.Request, world *policy.World) error {
	request.World = world
	switch request.Operation {
	case policy.Create, policy.Update, policy.Connect:
		if request.Object == nil {
			return fmt.Errorf("the %s request has no object", request.Operation)
		}
	case policy.Delete:
	default:
		return fmt.Errorf("the request's operation is %.64q, not CREATE, UPDATE, DELETE or CONNECT", request.Operation)
	}
	if request.Kind.Kind == "" || request.Resource.Resource == "" {
		completeFromObject(request)
	}
	if request.Kind.Kind == "" {
		return errors.New("the request has no kind")
	}
	if request.RequestKind.Kind == "" {
		request.RequestKind = request.Kind
	}
	if request.RequestResource.Resource == "" {
		request.RequestResource, request.RequestSubResource = request.Resource, request.SubResource
	}
	return nil
}

func completeFromObject(request *policy.Request) {
	subject := request.Subject()
	if request.Kind.Kind == "" {
		request.Kind = kube.KindOf(subject)
	}
	if request.Resource.Resource == "" {
		request.Resource = request.Kind.GroupVersion().WithResource(request.World.Cluster.Types().ForKind(request.Kind.GroupKind()).Resource)
	}
	if request.Name == "" {
		request.Name = kube.Name(subject)
	}
	if request.Namespace == "" {
		request.Namespace = kube.Namespace(subject)
	}
}
