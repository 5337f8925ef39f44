package scope

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
)

type apiCall struct {
	method string
	// address is the urlPath, or the URL of a service.
	address, body, fallback *template.Template
	service                 *service
	query                   *template.Expression
	confinedTo              string
}

type service struct {
	caBundle *template.Template
	// headers renders to names and values in turn.
	headers []*template.Template
}

func (c *Compiler) apiCall(at doc.Path, written *spec.APICall) source {
	c.Build.OneOf(c.Source, at.Child("method"), written.Method, http.MethodGet, http.MethodPost)
	body := doc.Object{}
	for _, field := range written.Data {
		body[field.Key] = field.Value
	}
	call := &apiCall{
		method: cmp.Or(written.Method, http.MethodGet), body: c.Tree(at.Child("data"), body),
		query: c.Expression(at.Child("jmesPath"), written.JMESPath, false), confinedTo: c.Namespace,
	}
	if written.Default != nil {
		call.fallback = c.Tree(at.Child("default"), written.Default)
	}
	if (written.URLPath == "") == (written.Service == nil) {
		c.Errorf(at, "exactly one of urlPath and service is required")
	}
	if written.Service == nil {
		c.LooksUp()
		call.address = c.TreeBelow(at.Child("urlPath"), doc.Path{"urlPath"}, written.URLPath)
		return call
	}
	at = at.Child("service")
	c.Reads.Network = true
	call.address = c.TreeBelow(at.Child("url"), doc.Path{"service", "url"}, written.Service.URL)
	call.service = &service{caBundle: c.Tree(at.Child("caBundle"), written.Service.CABundle)}
	for i, header := range written.Service.Headers {
		at := at.Child("headers").Index(i)
		call.service.headers = append(call.service.headers, c.Tree(at, header.Key), c.Tree(at, header.Value))
	}
	return call
}

func (a *apiCall) load(s *Scope, entry string) (any, error) {
	var body any
	address, err := a.address.RenderText(s)
	if err == nil {
		body, err = a.body.Render(s)
	}
	if err != nil {
		return nil, fmt.Errorf("failed to fetch data for APICall: %w", s.unaddressed("context entry "+entry, err))
	}
	if err := a.checkConfinement(address); err != nil {
		return nil, err
	}
	data, err := a.send(s, address, body)
	if err != nil && a.fallback != nil && !unattempted(s, err) && s.Context().Err() == nil {
		return a.fallback.Render(s)
	}
	if err != nil {
		return nil, fmt.Errorf("failed to fetch data for APICall: %w", err)
	}
	if data, err = s.Apply(a.query, data); err != nil {
		return nil, fmt.Errorf("failed to apply JMESPath for context entry %s: %w", entry, err)
	}
	return data, nil
}

// unattempted reports whether a call was not made at all. Kyverno would have had
// its answer, for which the default cannot stand in.
func unattempted(s *Scope, err error) bool {
	_, refused := errors.AsType[outbound.NotAllowedError](err)
	return refused || errors.Is(err, errors.ErrUnsupported) || s.CLI() && errors.Is(err, policy.ErrUnavailable)
}

// checkConfinement keeps a namespaced policy from reading other namespaces, or calling services.
func (a *apiCall) checkConfinement(address string) error {
	if a.confinedTo == "" {
		return nil
	}
	cleaned := ""
	if parsed, err := url.Parse(address); err == nil && a.service == nil {
		cleaned = path.Clean(parsed.Path)
	}
	parts := strings.Split(cleaned, "/")
	at := slices.Index(parts, "namespaces")
	// The segment counts only right after /api/VERSION or /apis/GROUP/VERSION.
	inPlace := at == 3 && parts[1] == "api" || at == 4 && parts[1] == "apis"
	switch {
	case !inPlace || at+1 == len(parts):
		return fmt.Errorf("path %s does not contain a namespace segment, which is required for namespaced policies", address)
	case parts[at+1] != a.confinedTo:
		return fmt.Errorf("path %s refers to namespace %s, which is different from the policy namespace %s", cleaned, parts[at+1], a.confinedTo)
	default:
		return nil
	}
}

func (a *apiCall) send(s *Scope, address string, body any) (any, error) {
	if a.method != http.MethodPost {
		body = nil
	}
	if a.service == nil {
		data, err := s.Request.World.Cluster.Call(s.Context(), a.method, address, body)
		if err != nil {
			return nil, fmt.Errorf("failed to %s resource with raw url: %s: %w", a.method, address, err)
		}
		return data, nil
	}
	call, err := a.service.call(s, body)
	if err != nil {
		return nil, fmt.Errorf("failed to build HTTP request: %w", err)
	}
	call.Method, call.URL = a.method, address
	reply, err := s.Request.World.Network.Do(s.Context(), call)
	if err != nil {
		return nil, fmt.Errorf("failed to execute HTTP request: %w", err)
	}
	if reply.Status < http.StatusOK || reply.Status >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("HTTP %d %s: %s", reply.Status, http.StatusText(reply.Status), reply.Body)
	}
	return doc.Decode(string(reply.Body))
}

func (v *service) call(s *Scope, body any) (call policy.HTTPCall, err error) {
	call.Header = http.Header{}
	for header := range slices.Chunk(v.headers, 2) {
		name, err := header[0].RenderText(s)
		if err != nil {
			return call, err
		}
		value, err := header[1].RenderText(s)
		if err != nil {
			return call, err
		}
		call.Header.Add(name, value)
	}
	if call.CABundle, err = v.caBundle.RenderText(s); err == nil && body != nil {
		call.Body, err = json.Marshal(body)
	}
	return call, err
}
