package report

import (
	"cmp"
	"net/url"
	"path/filepath"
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

func (r *Report) sarif() sarifLog {
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Rules = "sanmon", []sarifRule{}
	indexes := map[string]int{}
	for i := range r.Records {
		record := &r.Records[i]
		for _, finding := range record.problems() {
			id := record.ruleID()
			if _, listed := indexes[id]; !listed {
				indexes[id] = len(driver.Rules)
				driver.Rules = append(driver.Rules, sarifRule{
					ID:               id,
					ShortDescription: sarifText{cmp.Or(record.annotation("policies.kyverno.io/title"), id)},
					FullDescription:  sarifText{cmp.Or(record.annotation("policies.kyverno.io/description"), record.annotation("description"))},
				})
			}
			var location sarifLocation
			location.PhysicalLocation.ArtifactLocation.URI = fileURI(finding.Source.File)
			location.PhysicalLocation.Region.StartLine = max(finding.Source.Line, 1)
			run.Results = append(run.Results, sarifResult{
				RuleID: id, RuleIndex: indexes[id], Level: record.level(), Locations: []sarifLocation{location},
				Message: sarifText{joinSet(": ", record.Resource.String(), finding.Message)},
			})
		}
	}
	return sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}}
}

func fileURI(file string) string {
	uri := url.URL{Path: filepath.ToSlash(file)}
	if filepath.IsAbs(file) {
		uri.Scheme = "file"
	}
	return uri.String()
}
