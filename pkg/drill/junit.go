package drill

import (
	"encoding/xml"
	"math"
	"slices"
	"strings"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Seconds  float64     `xml:"time,attr"`
	Started  string      `xml:"timestamp,attr,omitempty"`
	Cases    []junitCase `xml:"testcase"`
	Output   string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func roundToMilliseconds(seconds float64) float64 { return math.Round(seconds*1000) / 1000 }

// JUnit returns the report as JUnit XML, with a test case for each step.
func (r *Report) JUnit() ([]byte, error) { return junit([]*Report{r}) }

// JUnit returns the summary as JUnit XML, with a test suite for each namespace.
func (s *Summary) JUnit() ([]byte, error) { return junit(s.Drills) }

func (r *Report) junitSuite() junitSuite {
	suite := junitSuite{Name: "holdfast drill " + r.Namespace, Tests: len(r.Steps), Output: strings.Join(slices.Concat(r.CheckLines(), r.Notes), "\n")}
	if !r.Started.IsZero() {
		// JUnit's schema allows no time zone.
		suite.Started = r.Started.UTC().Format("2006-01-02T15:04:05")
	}
	for _, step := range r.Steps {
		testCase := junitCase{Class: "holdfast.drill." + r.Namespace, Name: step.Name, Seconds: roundToMilliseconds(step.Seconds)}
		switch step.Result {
		case Failed:
			testCase.Failure = &junitProblem{step.Problems[0], strings.Join(step.Problems, "\n")}
			suite.Failures++
		case Errored:
			testCase.Error = &junitProblem{step.Problems[0], strings.Join(step.Problems, "\n")}
			suite.Errors++
		}
		suite.Cases = append(suite.Cases, testCase)
		suite.Seconds = roundToMilliseconds(suite.Seconds + step.Seconds)
	}
	return suite
}

func junit(reports []*Report) ([]byte, error) {
	var all struct {
		XMLName xml.Name `xml:"testsuites"`
		Suites  []junitSuite
	}
	for _, report := range reports {
		all.Suites = append(all.Suites, report.junitSuite())
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	return slices.Concat([]byte(xml.Header), text, []byte("\n")), err
}
