package rego_test

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
)

func TestRefusesByNameAndLine(t *testing.T) {
	for statement, want := range map[string][2]string{
		`walk(input.review.object, [_, "x"])`:                 {"rego", "the built-in walk"},
		`count(external_data({"provider": "p"})) > 0`:         {"external-data", "external_data"},
		`data.inventory.cluster[_]`:                           {"inventory", "stops short of a kind"},
		`input.review.uid == "a"`:                             {"rego", "input.review.uid"},
		`sort(input.parameters.words)[0] == "a"`:              {"rego", "depends on"},
		`contains(json.marshal(input.review.object), "root")`: {"rego", "depends on"},
	} {
		refusal := translate(t, "pods", "violation contains {\"msg\": \"no\"} if {\n  "+statement+"\n}").refusal()
		if refusal == nil || refusal.Name != want[0] || !strings.Contains(refusal.Text, want[1]) || refusal.At.Line != firstLine+1 {
			t.Errorf("%s: got %+v", statement, refusal)
		}
	}
}

func TestAmountsAndAddressesDecideAlike(t *testing.T) {
	amounts := []string{"1Gi", "1GiB", "1gb", "300m", "0.3", "2M", "1e9", "+2e3k", "1E", "1KI", "Gi", "1 Gi", "1x", "1.2.3", "", "-1"}
	addresses := []string{"10.1.2.3", "11.0.0.1", "10.1.0.0/16", "10.0.0.0/7", "10.1.2.3/8", "fd00::1", "10.1.2", "host", ""}
	for test, words := range map[string][]string{
		`units.parse(word) > 0.3`:                   amounts,
		`not units.parse(word) <= 1073741824`:       amounts,
		`units.parse_bytes(word) >= 1000000000`:     amounts,
		`net.cidr_contains("10.0.0.0/8", word)`:     addresses,
		`not net.cidr_contains(word, "10.200.0.1")`: addresses,
	} {
		var samples []sample
		for _, word := range words {
			samples = append(samples, sample{object: doc.Object{"apiVersion": "v1", "kind": "Pod"}, parameters: doc.Object{"word": word}})
		}
		rules := `violation contains {"msg": "no"} if { word := input.parameters.word; ` + test + ` }`
		if denied := translate(t, "pods", rules).compare(t, samples); denied == 0 || denied == len(samples) {
			t.Errorf("%s: %d of %d were denied, which tests too little", test, denied, len(samples))
		}
	}
}
