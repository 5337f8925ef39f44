package kyvernotest

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

type cannedCall struct {
	URL      string `json:"url"`
	URLPath  string `json:"urlPath"`
	Method   string `json:"method"`
	Response struct {
		StatusCode int                `json:"statusCode"`
		Body       kyvernofile.Object `json:"body"`
	} `json:"response"`
}

type cannedEntry struct {
	Name          string               `json:"name"`
	Data          kyvernofile.Object   `json:"data"`
	Resources     []kyvernofile.Object `json:"resources"`
	ResourceFiles []string             `json:"resourceFiles"`
	FieldPath     string               `json:"fieldPath"`
	Projections   []struct {
		Name string `json:"name"`
		Path string `json:"path"`
	} `json:"projections"`
}

type clusterFile struct {
	kyvernofile.Header
	Spec struct {
		CRDs      []string             `json:"crds"`
		Resources []kyvernofile.Object `json:"resources"`
	} `json:"spec"`
}

// readSetup reads all that the test supplies but its policies and payloads.
func (t *Test) readSetup(reader *kyvernorun.Reader) (*kyvernorun.Setup, error) {
	files := kyvernofile.Files{UserInfo: t.path(t.spec.UserInfo), Context: t.path(t.spec.Context)}
	if t.spec.Values == nil {
		files.Values = t.path(t.spec.Variables)
	}
	inputs, err := kyvernofile.Read(files)
	if t.spec.Values != nil {
		inputs.Values = *t.spec.Values
	}
	setup := &kyvernorun.Setup{Inputs: inputs}
	errs := []error{err, t.readCluster(reader, setup), t.readReplies(setup), t.readGlobals(setup)}
	reader.Types = kube.NewTypes(setup.Definitions...)
	read := func(names []string) []doc.Object {
		objects, err := reader.Objects(t.paths(names)...)
		errs = append(errs, err)
		return objects
	}
	var cloneSources []string
	for _, e := range t.spec.Results {
		cloneSources = append(cloneSources, e.CloneSourceResource)
	}
	setup.Resources = t.withoutDuplicates(reader, read(t.spec.Resources))
	setup.Targets, setup.Params, setup.CloneSources = read(t.spec.TargetResources), read(t.spec.ParamResources), read(cloneSources)
	return setup, errors.Join(errs...)
}

// withoutDuplicates keeps the first object of each identity.
func (t *Test) withoutDuplicates(reader *kyvernorun.Reader, objects []doc.Object) []doc.Object {
	seen := map[kyvernorun.Identity]bool{}
	return slices.DeleteFunc(objects, func(object doc.Object) bool {
		id := kyvernorun.IdentityOf(object)
		id.APIVersion = kube.KindOf(object).Group
		if seen[id] {
			reader.Warn(t.source.At(doc.Path{"resources"}), kyvernorun.Describe(object)+" is given twice, and only the first is tested")
			return true
		}
		seen[id] = true
		return false
	})
}

func (t *Test) readCluster(reader *kyvernorun.Reader, setup *kyvernorun.Setup) error {
	for _, path := range t.paths(t.spec.ClusterResources) {
		var file clusterFile
		if err := kyvernofile.ReadInto(path, &file); err != nil {
			return err
		}
		definitions, err := reader.Objects(t.paths(file.Spec.CRDs)...)
		if err != nil {
			return err
		}
		if setup.Cluster == nil {
			setup.Cluster = []doc.Object{}
		}
		setup.Cluster = append(setup.Cluster, kyvernofile.Plain(file.Spec.Resources)...)
		setup.Definitions = append(setup.Definitions, definitions...)
	}
	return nil
}

func (t *Test) readReplies(setup *kyvernorun.Setup) error {
	for i, call := range t.spec.APICallResponses {
		reply := kyvernorun.Reply{
			Method: strings.ToUpper(strings.TrimSpace(call.Method)), URL: strings.TrimSpace(call.URL + call.URLPath),
			Status: cmp.Or(call.Response.StatusCode, http.StatusOK), Body: call.Response.Body,
		}
		var fault string
		switch {
		case (call.URL == "") == (call.URLPath == ""):
			fault = "exactly one of url and urlPath must be set"
		case reply.Method != "" && reply.Method != http.MethodGet && reply.Method != http.MethodPost:
			fault = "method must be GET or POST"
		case reply.Body == nil:
			fault = "response.body is required"
		case reply.Status < 100 || reply.Status > 599:
			fault = "statusCode must be between 100 and 599"
		case slices.ContainsFunc(setup.Replies, func(r kyvernorun.Reply) bool { return r.Method == reply.Method && r.URL == reply.URL }):
			fault = reply.URL + " is answered twice"
		}
		if fault != "" {
			return t.errorAt(doc.Path{"apiCallResponses"}.Index(i), "%s", fault)
		}
		setup.Replies = append(setup.Replies, reply)
	}
	return nil
}

func (t *Test) readGlobals(setup *kyvernorun.Setup) error {
	setup.Globals = map[string]any{}
	for i, entry := range t.spec.GlobalContext {
		at := doc.Path{"globalContextEntries"}.Index(i)
		if _, taken := setup.Globals[entry.Name]; taken || entry.Name == "" {
			return t.errorAt(at, "each entry needs a name of its own")
		}
		data, err := t.entryData(entry)
		if err == nil {
			data, err = entry.project(data)
		}
		if err != nil {
			return t.errorAt(at, "%v", err)
		}
		setup.Globals[entry.Name] = data
	}
	return nil
}

func (t *Test) entryData(entry cannedEntry) (any, error) {
	switch hasData, hasList, hasFiles := entry.Data != nil, entry.Resources != nil, entry.ResourceFiles != nil; {
	case hasData && !hasList && !hasFiles:
		return doc.Object(entry.Data), nil
	case hasData || hasList == hasFiles:
		return nil, errors.New("exactly one of data, resources and resourceFiles must be set")
	}
	list := doc.List(kyvernofile.Plain(entry.Resources))
	for _, path := range t.paths(entry.ResourceFiles) {
		documents, err := manifest.ParseFile(path)
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			list = append(list, document.Value)
		}
	}
	return list, nil
}

func (e cannedEntry) project(data any) (any, error) {
	data, err := search(cmp.Or(e.FieldPath, "@"), data)
	if err != nil || len(e.Projections) == 0 {
		return data, err
	}
	projected := doc.Object{}
	for _, projection := range e.Projections {
		if projected[projection.Name], err = search(projection.Path, data); err != nil {
			return nil, err
		}
	}
	return projected, nil
}

func search(expression string, data any) (any, error) {
	program, err := jmespath.Compile(expression)
	if err == nil {
		data, err = program.Eval(nil, data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", expression, err)
	}
	return data, nil
}
