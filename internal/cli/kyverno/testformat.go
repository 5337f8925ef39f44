package kyverno

import (
	"encoding/json"
	"fmt"
	"html"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sanmon.dev/sanmon/internal/report"
)

func testFormats() map[string]func(rows []row, detailed bool) string {
	return map[string]func([]row, bool) string{"json": asJSON, "yaml": asYAML, "markdown": asMarkdown, "junit": asJUnit}
}

func asRecords(rows []row, detailed bool) []map[string]any {
	records := make([]map[string]any, len(rows))
	for i, r := range rows {
		records[i] = map[string]any{"ID": i + 1, "POLICY": r.policy, "RULE": r.rule, "RESOURCE": r.resource, "RESULT": r.result, "REASON": r.reason}
		if detailed {
			records[i]["Message"] = r.message
		}
	}
	return records
}

func asJSON(rows []row, detailed bool) string {
	text, _ := json.MarshalIndent(asRecords(rows, detailed), "", "  ") // Strings and integers always encode.
	return string(text)
}

func asYAML(rows []row, detailed bool) string { return wideYAML(asRecords(rows, detailed)) }

// wideYAML is the style in which Kyverno prints objects: indented by four, never folded.
func wideYAML(tree any) string {
	text, _ := yaml.Marshal(tree) // A tree always encodes.
	return string(text)
}

func asMarkdown(rows []row, detailed bool) string {
	titles := columnTitles(detailed)
	var b strings.Builder
	b.WriteString("| " + strings.Join(titles, " | ") + " | \n|" + strings.Repeat("----|", len(titles)) + "\n")
	for i, r := range rows {
		r.message = strings.ReplaceAll(report.OneLine(r.message), "|", `\|`)
		b.WriteString("| " + strings.Join(r.cells(i+1, detailed), " | ") + " |\n")
	}
	return b.String()
}

// asJUnit keeps the original's layout. Unlike the original it is always well-formed.
func asJUnit(rows []row, detailed bool) string {
	var policies []string
	byPolicy := map[string][]row{}
	for _, r := range rows {
		// XML has no way to write most control characters.
		r.policy, r.rule, r.resource, r.reason = report.OneLine(r.policy), report.OneLine(r.rule), report.OneLine(r.resource), report.OneLine(r.reason)
		if byPolicy[r.policy] == nil {
			policies = append(policies, r.policy)
		}
		byPolicy[r.policy] = append(byPolicy[r.policy], r)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites tests=\"%d\" failures=\"%d\">\n", len(rows), len(failures(rows)))
	for _, name := range policies {
		own := byPolicy[name]
		fmt.Fprintf(&b, " <testsuite name=\"%s\" tests=\"%d\" failures=\"%d\">\n", html.EscapeString(name), len(own), len(failures(own)))
		for _, r := range own {
			fmt.Fprintf(&b, "  <testcase classname=\"%s\" name=\"%s\">\n%s  </testcase>\n", html.EscapeString(r.rule), html.EscapeString(r.resource), junitBody(r, detailed))
		}
		b.WriteString(" </testsuite>\n")
	}
	return b.String() + "</testsuites>"
}

func junitBody(r row, detailed bool) string {
	about := fmt.Sprintf("    Policy: %s\n    Rule: %s\n    Resource: %s\n", r.policy, r.rule, r.resource)
	if r.failed() {
		about += "    Result: " + r.result + "\n"
	}
	if detailed {
		about += "    Message: " + report.OneLine(r.message) + "\n"
	}
	if r.failed() {
		return fmt.Sprintf("   <failure message=\"%s\">\n%s   </failure>\n", html.EscapeString(r.reason), html.EscapeString(about))
	}
	return fmt.Sprintf("   <system-out><![CDATA[\n%s   ]]></system-out>\n", strings.ReplaceAll("    Reason: "+r.reason+"\n"+about, "]]>", "]]]]><![CDATA[>"))
}

func failures(rows []row) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !r.failed() })
}
