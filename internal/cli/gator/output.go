package gator

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/report"
)

const jsonIndent = "    "

// jsonViolation and yamlViolation have the keys, in the order, that gator prints.
type jsonViolation struct {
	Target        string     `json:"target"`
	Message       string     `json:"msg,omitempty"`
	Metadata      doc.Object `json:"metadata,omitempty"`
	Constraint    doc.Object `json:"constraint"`
	Action        string     `json:"enforcementAction"`
	ScopedActions []string   `json:"scopedActions,omitempty"`
	Object        doc.Object `json:"violatingObject"`
	Trace         *string    `json:"trace"`
}

type yamlViolation struct {
	Result yamlResult `yaml:"result"`
	Object doc.Object `yaml:"violatingObject"`
	Trace  *string    `yaml:"trace"`
}

type yamlResult struct {
	Target        string     `yaml:"target"`
	Message       string     `yaml:"msg"`
	Metadata      doc.Object `yaml:"metadata"`
	Constraint    doc.Object `yaml:"constraint"`
	Action        string     `yaml:"enforcementaction"`
	ScopedActions []string   `yaml:"scopedenforcementactions"`
}

func printViolations(out io.Writer, format string, violations []violation) (err error) {
	var text []byte
	switch strings.ToLower(format) {
	case "json":
		var records []jsonViolation
		for _, v := range violations {
			records = append(records, jsonViolation{gatekeeper.TargetName, v.Message, v.Metadata, v.Constraint, v.Action, v.ScopedActions, v.object, nil})
		}
		text, err = json.MarshalIndent(records, "", jsonIndent)
	case "yaml":
		var records []yamlViolation
		for _, v := range violations {
			result := yamlResult{gatekeeper.TargetName, v.Message, v.Metadata, doc.Object{"object": v.Constraint}, v.Action, v.ScopedActions}
			records = append(records, yamlViolation{Result: result, Object: v.object})
		}
		text, err = yaml.Marshal(records)
	default:
		text = violationLines(violations)
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

func violationLines(violations []violation) []byte {
	var lines bytes.Buffer
	for _, v := range violations {
		name := kube.Name(v.object)
		if namespace := kube.Namespace(v.object); namespace != "" {
			name = namespace + "/" + name
		}
		fmt.Fprintln(&lines, report.Printable(fmt.Sprintf("%s/%s %s: [%q] Message: %q", v.object["apiVersion"], v.object["kind"], name, kube.Name(v.Constraint), v.Message)))
	}
	return lines.Bytes()
}
