package evidence

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// gatekeeperLine is a line of Gatekeeper's log. Its webhook writes violations only with --log-denies.
type gatekeeperLine struct {
	Time      json.RawMessage `json:"ts"`
	Message   string          `json:"msg"`
	Event     string          `json:"event_type"`
	Name      string          `json:"constraint_name"`
	Kind      string          `json:"constraint_kind"`
	Action    string          `json:"constraint_action"`
	Actions   []string        `json:"constraint_enforcement_actions"`
	Group     string          `json:"resource_group"`
	Version   string          `json:"resource_api_version"`
	AboutKind string          `json:"resource_kind"`
	Namespace string          `json:"resource_namespace"`
	AboutName string          `json:"resource_name"`
	User      string          `json:"request_username"`
}

// decodeEngineLine reads a line of Gatekeeper's log or of Sanmon's decision log. Any other of Gatekeeper's
// lines gives a record with only a time, and a line that is neither's gives none.
func decodeEngineLine(line []byte) (record Record, gatekeeper bool, err error) {
	// kubectl logs may put the Pod's name or the time first.
	line = line[max(0, bytes.IndexByte(line, '{')):]
	var written gatekeeperLine
	err = json.Unmarshal(line, &written)
	if err == nil && written.Time != nil {
		return written.record(), true, nil
	}
	// The keys of a later version may have other types, so its number is the better complaint.
	var header struct{ Version int }
	switch {
	case !bytes.Contains(line, []byte(`"policyId":`)) && !bytes.Contains(line, []byte(`"event_type":`)):
		return Record{}, false, nil
	case json.Unmarshal(line, &header) == nil && header.Version > Version:
		return Record{}, false, fmt.Errorf("evidence of version %d is not supported; this Sanmon reads version %d", header.Version, Version)
	case err == nil:
		err = json.Unmarshal(line, &record)
	}
	if err != nil {
		return Record{}, false, fmt.Errorf("%w: %w", errMalformed, err)
	}
	record.Findings = nil
	return record, false, nil
}

func (l *gatekeeperLine) record() Record {
	var record Record
	if l.Event == "violation" || l.Event == "violation_audited" {
		executor, phase, message := GatekeeperAudit, report.InventoryAudit, l.Message
		if l.Event == "violation" {
			executor, phase, message = GatekeeperWebhook, Admission, strings.TrimPrefix(message, "denied admission: ")
		}
		record = newRecord(dryrun.NewVoice(policy.GatekeeperRego, l.Name, "", actionOf(append(l.Actions, l.Action)...), message), executor, phase)
		record.kind, record.User, record.Blocks = l.Kind, l.User, phase == Admission && record.Action == policy.ActionDeny
		record.Resource = report.Resource{
			APIVersion: schema.GroupVersion{Group: l.Group, Version: l.Version}.String(), Kind: l.AboutKind, Namespace: l.Namespace, Name: l.AboutName,
		}
		if l.Group == "" && l.AboutKind == "Namespace" {
			record.Resource.Namespace = ""
		}
	}
	var seconds float64
	if json.Unmarshal(l.Time, &seconds) == nil {
		record.Time = time.UnixMicro(int64(seconds * 1e6)).UTC()
	} else {
		_ = json.Unmarshal(l.Time, &record.Time) // A record without a time is joined with no request.
	}
	return record
}
