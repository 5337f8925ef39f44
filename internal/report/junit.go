package report

import (
	"bufio"
	"encoding/xml"
	"fmt"
	"strings"
)

type (
	junitCounts struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
		Skipped  int `xml:"skipped,attr"`
	}
	junitSuites struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suites []*junitSuite `xml:"testsuite"`
	}
	junitSuite struct {
		Name string `xml:"name,attr"`
		junitCounts
		Cases []junitCase `xml:"testcase"`
	}
	junitCase struct {
		Name      string        `xml:"name,attr"`
		ClassName string        `xml:"classname,attr"`
		File      string        `xml:"file,attr,omitempty"`
		Line      int           `xml:"line,attr,omitempty"`
		Failure   *junitProblem `xml:"failure"`
		Error     *junitProblem `xml:"error"`
		Skipped   *junitProblem `xml:"skipped"`
	}
	junitProblem struct {
		Message string `xml:"message,attr,omitempty"`
		Text    string `xml:",chardata"`
	}
)

// writeJUnit makes a suite of each policy, or of each test file.
func (r *Report) writeJUnit(out *bufio.Writer) error {
	var all junitSuites
	byName := map[string]*junitSuite{}
	for i := range r.Records {
		record := &r.Records[i]
		test := record.junitCase()
		if byName[test.ClassName] == nil {
			byName[test.ClassName] = &junitSuite{Name: test.ClassName}
			all.Suites = append(all.Suites, byName[test.ClassName])
		}
		suite := byName[test.ClassName]
		suite.Cases = append(suite.Cases, test)
		suite.count(test)
		all.count(test)
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, text)
	return err
}

func (r *Record) junitCase() junitCase {
	test := junitCase{Name: r.ruleID(), ClassName: r.Source.File, File: r.Source.File, Line: r.Source.Line}
	if r.OK == nil {
		test.Name, test.ClassName = joinSet(": ", r.Rule, r.Resource.String()), r.PolicyID
	}
	var lines []string
	for _, finding := range r.problems() {
		lines = append(lines, finding.Source.String()+": "+finding.Message)
	}
	problem := &junitProblem{Message: r.Message, Text: strings.Join(lines, "\n")}
	switch r.grade() {
	case gradeFail:
		test.Failure = problem
	case gradeError:
		test.Error = problem
	case gradeSkip, gradeWarn:
		test.Skipped = problem
	case gradePass:
	}
	return test
}

func (c *junitCounts) count(test junitCase) {
	c.Tests++
	switch {
	case test.Failure != nil:
		c.Failures++
	case test.Error != nil:
		c.Errors++
	case test.Skipped != nil:
		c.Skipped++
	}
}
