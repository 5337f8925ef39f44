package report

import (
	"cmp"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
)

// The part of SARIF 2.1.0 that code-scanning services read.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name  string      `json:"name"`
				Rules []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		Results []sarifResult `json:"results"`
	}
	sarifRule struct {
		ID               string    `json:"id"`
		ShortDescription sarifText `json:"shortDescription"`
		FullDescription  sarifText `json:"fullDescription,omitzero"`
	}
	sarifResult struct {
		RuleID    string          `json:"ruleId"`
		RuleIndex int             `json:"ruleIndex"`
		Level     string          `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifLocation struct {
		PhysicalLocation struct {
			ArtifactLocation struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
	}
)

// Alert is one result in SARIF. Title and Description are those of its rule.
type Alert struct {
	RuleID, Title, Description string
	// Level is error or warning.
	Level, Message string
	Source         policy.Location
}

func (r *Report) sarif() sarifLog {
	var alerts []Alert
	for i := range r.Records {
		record := &r.Records[i]
		for _, finding := range record.problems() {
			alerts = append(alerts, Alert{
				RuleID: record.ruleID(), Title: record.annotation("policies.kyverno.io/title"),
				Description: cmp.Or(record.annotation("policies.kyverno.io/description"), record.annotation("description")),
				Level:       record.level(), Message: joinSet(": ", record.Resource.String(), finding.Message), Source: finding.Source,
			})
		}
	}
	return sarifOf(alerts)
}

// WriteSARIF writes a log of alerts.
func WriteSARIF(w io.Writer, alerts []Alert) error { return WriteJSON(w, sarifOf(alerts)) }

func sarifOf(alerts []Alert) sarifLog {
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Rules = "sanmon", []sarifRule{}
	indexes := map[string]int{}
	for _, alert := range alerts {
		if _, listed := indexes[alert.RuleID]; !listed {
			indexes[alert.RuleID] = len(driver.Rules)
			driver.Rules = append(driver.Rules, sarifRule{
				ID: alert.RuleID, ShortDescription: sarifText{withoutLinks(cmp.Or(alert.Title, alert.RuleID))}, FullDescription: sarifText{withoutLinks(alert.Description)},
			})
		}
		var location sarifLocation
		location.PhysicalLocation.ArtifactLocation.URI = fileURI(alert.Source.File)
		location.PhysicalLocation.Region.StartLine = max(alert.Source.Line, 1)
		run.Results = append(run.Results, sarifResult{
			RuleID: alert.RuleID, RuleIndex: indexes[alert.RuleID], Level: alert.Level, Locations: []sarifLocation{location},
			Message: sarifText{withoutLinks(alert.Message)},
		})
	}
	return sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}}
}

// withoutLinks keeps [text](target) in a message, which SARIF takes for a link, as text.
func withoutLinks(message string) string {
	if !strings.Contains(message, "](") {
		return message
	}
	return strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`).Replace(message)
}

func fileURI(file string) string {
	uri := url.URL{Path: filepath.ToSlash(file)}
	if filepath.IsAbs(file) {
		// A Windows path starts with its drive, which would be taken for a host.
		uri.Scheme, uri.Path = "file", "/"+strings.TrimPrefix(uri.Path, "/")
	}
	return uri.String()
}
