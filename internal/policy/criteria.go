package policy

import (
	"context"

	"sanmon.dev/sanmon/internal/doc"
)

// MatchExplainer is an [Evaluator] that can say why it is, or is not, about a request.
// It asks the predicates that Evaluate asks, one at a time, and decides nothing.
type MatchExplainer interface {
	// ExplainMatch returns a step for each criterion. One that is false keeps rule from matching.
	ExplainMatch(ctx context.Context, rule *Rule, request *Request) []Step
}

// Criteria gathers the steps of a [MatchExplainer].
type Criteria struct {
	Source *Source
	Steps  []Step
}

// Add notes the criterion at path.
func (c *Criteria) Add(path doc.Path, text string, held bool, facts ...Fact) {
	c.Steps = append(c.Steps, Step{Clause: &Clause{Role: Criterion, Text: text, Source: c.Source, Path: path}, Truth: TruthOf(held, nil), Facts: facts})
}

// AddWritten notes the criterion at path as it is written, if it is.
func (c *Criteria) AddWritten(path doc.Path, held bool, facts ...Fact) {
	if written := doc.Get[any](c.Source.Object, path...); written != nil {
		c.Add(path, path[len(path)-1]+": "+doc.Brief(written), held, facts...)
	}
}

// Unless notes a reason not to match that goes without saying where it does not apply.
func (c *Criteria) Unless(applies bool, path doc.Path, text string, facts ...Fact) {
	if applies {
		c.Add(path, text, false, facts...)
	}
}

// NamespaceLabelsFact returns the labels of a request's Namespace, which are absent if that is not known.
func NamespaceLabelsFact(request *Request) Fact {
	namespace := request.World.Cluster.Namespace(request.Namespace)
	if request.Kind.Group == "" && request.Kind.Kind == "Namespace" {
		namespace = request.Subject()
	}
	fact := LabelsFact(namespace)
	fact.Name = "labels of the Namespace " + request.Namespace
	return fact
}

// LabelsFact returns an object's labels.
func LabelsFact(object doc.Object) Fact {
	return Fact{Name: "labels", Value: doc.Get[any](object, "metadata", "labels"), Absent: doc.Get[any](object, "metadata", "labels") == nil}
}
