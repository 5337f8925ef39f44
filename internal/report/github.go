package report

import (
	"bufio"
	"fmt"
	"path/filepath"
	"strings"
)

// writeGitHub writes the workflow commands that annotate a pull request's files.
func (r *Report) writeGitHub(out *bufio.Writer) {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	for i := range r.Records {
		record := &r.Records[i]
		for _, finding := range record.problems() {
			fmt.Fprintln(out, escapeInLine(fmt.Sprintf("::%s file=%s,line=%d,title=%s::%s", record.level(),
				property.Replace(filepath.ToSlash(finding.Source.File)), max(finding.Source.Line, 1),
				property.Replace(record.ruleID()), data.Replace(joinSet(": ", record.Resource.String(), finding.Message)))))
		}
	}
}

// level is the word that GitHub and SARIF both use.
func (r *Record) level() string {
	if r.severe() {
		return "error"
	}
	return "warning"
}
